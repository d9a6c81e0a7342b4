"""The federated forest beside scikit-learn's pooled one, on the same windows and folds of people.

    python benchmarks/forest.py DATA [KEY=VALUE ...]

`noise` is a control: the same labels, with every signal replaced by synthetic noise.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import fedflock
from fedflock.features.windows import MEMORY, series_names
from fedflock.progress import Progress
from fedflock.runs.design import plan_split
from fedflock.runs.holdings import Holdings
from fedflock.settings import resolve


def measure(data: str, overrides: tuple[str, ...], seed: int) -> list[float]:
    with tempfile.TemporaryDirectory() as out:
        metrics = fedflock.train(data, out, set=overrides, seed=seed, quiet=True)
        settings = resolve(Path(out) / "settings.toml")
    holdings, windowing = (
        Holdings(Path(data), settings, Progress(quiet=True)),
        metrics.preprocessing,
    )
    plan = plan_split(settings, holdings.overview)
    site = holdings.as_one_site(settings, plan, holdings.overview.labels)

    def pooled(vectors: np.ndarray) -> float:
        forest = RandomForestClassifier(100, min_samples_leaf=8, class_weight="balanced", n_jobs=-1)
        folds = PredefinedSplit(site.cells)
        guesses = cross_val_predict(
            forest.set_params(random_state=0), vectors, site.labels, cv=folds
        )
        return balanced_accuracy_score(site.labels, guesses)

    rng, ends = np.random.default_rng(0), np.array([s.second for s in site.store.samples])
    recordings = np.array([sample.recording for sample in site.store.samples])
    vectors = site.store.vectors(windowing)
    noise = np.empty_like(vectors)
    for recording in np.unique(recordings):
        own = recordings == recording
        series = {
            name: 5 + lfilter([0.02], [1, -0.99], rng.normal(size=MEMORY + ends.max() + 1))[MEMORY:]
            for name in series_names(windowing.channels)
        }
        noise[own] = windowing(series, ends[own])
    cost = metrics.cost.seconds, metrics.cost.bytes_from_sites / 1e6
    return [metrics.balanced_accuracy, pooled(vectors), pooled(noise), *cost]


def main(data: str, *overrides: str) -> None:
    print("federated, pooled, noise, seconds, MB from sites: three seeds, then their mean")
    results = [measure(data, overrides, seed) for seed in range(3)]
    for row in [*results, np.mean(results, axis=0)]:
        print("{:.3f} {:.3f} {:.3f} {:.0f} {:.0f}".format(*row))


if __name__ == "__main__":
    main(*sys.argv[1:])
