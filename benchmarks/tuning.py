"""The default search beside Optuna's TPE with full-length trials, on a real tuning job.

    python benchmarks/tuning.py DATA [KEY=VALUE ...]

Both get the same ranges, splits and seeds.
"""

import sys
import tempfile

import numpy as np

import fedflock

SEEDS = range(5)
JOB = [
    "alone=0",
    "search.space.network.learning_rate={low=0.0003, high=0.1, log=true}",
    "search.space.network.augment={low=0.0, high=2.0}",
    "search.space.network.dropout={low=0.0, high=0.6}",
]
SEARCHES = {
    "tpe, full length": ["search.method=tpe", "search.halving=false", "search.trials=9"],
    "default": [],
}


def measure(data: str, settings: list[str], seed: int) -> tuple[float, float, int]:
    with tempfile.TemporaryDirectory() as out:
        metrics = fedflock.train(data, out, set=settings, seed=seed, quiet=True)
    loss = min(point.validation_loss for point in metrics.curve)
    return loss, 100 * metrics.accuracy, metrics.cost.images_trained


def main(data: str, *settings: str) -> None:
    print("| Search | Work | Validation loss | Gap to TPE | Test accuracy | Gap to TPE |")
    peer = None
    for name, search in SEARCHES.items():
        results = np.array([measure(data, [*JOB, *settings, *search], seed) for seed in SEEDS])
        peer = results if peer is None else peer
        means, gaps = results.mean(axis=0), results - peer
        gap, error = gaps.mean(axis=0), gaps.std(axis=0, ddof=1) / len(SEEDS) ** 0.5
        print(
            f"| {name} | {means[2] / peer[:, 2].mean():.2f} "
            f"| {means[0]:.3f} | {gap[0]:+.3f} ± {error[0]:.3f} "
            f"| {means[1]:.1f}% | {gap[1]:+.1f} ± {error[1]:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
