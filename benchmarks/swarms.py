"""The swarms against random search, the hybrids against their parts, and what a swarm costs.

    python benchmarks/swarms.py [--trials 150] [--runs 40]

Every method meets the same shifted problems with the same number of evaluations, repeats
included. Prints Markdown tables; exits with 1 if a swarm in the first misses a target.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from scipy.stats import wilcoxon

from fedflock.search import sampler
from fedflock.search.swarms import SWARMS, Swarm, method
from fedflock.search.swarms.flock import Floats

DIMENSIONS = 5
SIGNIFICANCE = 0.05
MOST_MS = 0.2
STUDIES_TIMED = 3
PARTS = {
    "psoga": ("pso", "ga"),
    "psoega": ("pso", "ega"),
    "dbo-fla": ("dbo", "fla"),
    "dbo-fla-hoer": ("dbo-hoer", "fla-hoer"),
    "snake-dbo": ("snake", "dbo"),
    "walrus-snake": ("walrus", "snake"),
    "psfoa": ("sfoa", "po"),
    "fp-sfoa": ("psfoa",),
}

Loss = Callable[[Floats], Floats]

# Each takes one point a row and is 0 at the origin.
FUNCTIONS: dict[str, Loss] = {
    "sphere": lambda z: (z**2).sum(axis=1),
    "ellipsoid": lambda z: z**2 @ np.logspace(0, 3, DIMENSIONS),
    "rosenbrock": lambda z: (100 * (z[:, 1:] + 1 - (z[:, :-1] + 1) ** 2) ** 2 + z[:, :-1] ** 2).sum(
        axis=1
    ),
    "rastrigin": lambda z: (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum(axis=1),
    "ackley": lambda z: (
        20 * (1 - np.exp(-0.2 * np.sqrt((z**2).mean(axis=1))))
        + (np.e - np.exp(np.cos(2 * np.pi * z).mean(axis=1)))
    ),
}


@dataclass(frozen=True)
class Result:
    regret: Floats
    """log10 of the best loss, for each function and run."""
    repeats: float
    ms: float


def problem(function: int, run: int) -> Loss:
    """The function on [-5, 5]^d, rotated, with its optimum drawn from [-4, 4]^d."""
    rng = np.random.default_rng([1, function, run])
    optimum = rng.uniform(-4, 4, DIMENSIONS)
    rotation = np.linalg.qr(rng.standard_normal((DIMENSIONS, DIMENSIONS)))[0]
    loss = list(FUNCTIONS.values())[function]
    return lambda points: loss((5 * points - optimum) @ rotation)


def search(name: str, loss: Loss, trials: int, seed: int) -> tuple[Floats, float]:
    """The points evaluated, and the CPU seconds spent choosing them."""
    start = time.thread_time()
    if name == "random":
        points = np.random.default_rng(seed).uniform(-1, 1, (trials, DIMENSIONS))
        return points, time.thread_time() - start
    swarm = Swarm(method(name), DIMENSIONS, trials, seed)
    asked, spent, in_loss = [swarm.ask()], 0, 0.0
    while (spent := spent + len(asked[-1])) < trials:
        paused = time.thread_time()
        losses = loss(asked[-1])
        in_loss += time.thread_time() - paused
        swarm.tell(losses)
        asked.append(swarm.ask())
    return np.concatenate(asked)[:trials], time.thread_time() - start - in_loss


def measure(name: str, trials: int, runs: int) -> Result:
    regret, distinct, seconds = np.empty((len(FUNCTIONS), runs)), 0, 0.0
    for seed, (function, run) in enumerate(np.ndindex(regret.shape)):
        loss = problem(function, run)
        points, cost = search(name, loss, trials, seed)
        regret[function, run] = np.log10(max(loss(points).min(), 1e-8))
        distinct += len(np.unique(points, axis=0))
        seconds += cost
    evaluations = regret.size * trials
    return Result(regret, 1 - distinct / evaluations, 1000 * seconds / evaluations)


class TimedSampler:
    """Adds up the CPU time that a study spends inside its sampler."""

    def __init__(self, inner: optuna.samplers.BaseSampler) -> None:
        self.inner, self.seconds = inner, 0.0

    def __getattr__(self, name: str) -> Callable[..., object]:
        def timed(*arguments: object) -> object:
            start = time.thread_time()
            result = getattr(self.inner, name)(*arguments)
            self.seconds += time.thread_time() - start
            return result

        return timed


def sampler_ms(name: str, trials: int, *, integers: bool = False, workers: int = 1) -> float:
    """The cost of a trial as an Optuna sampler, without Optuna's own bookkeeping."""
    span: BaseDistribution = IntDistribution(-10, 10) if integers else FloatDistribution(-10, 10)
    ranges = {f"x{axis}": span for axis in range(DIMENSIONS)}
    seconds = 0.0
    for run in range(STUDIES_TIMED):
        timed, loss = TimedSampler(sampler(name, trials=trials, seed=run)), problem(0, run)
        study = optuna.create_study(sampler=timed)  # type: ignore[arg-type]
        running = []
        for _ in range(trials):
            running.append(study.ask(ranges))
            if len(running) == workers:
                trial = running.pop(0)
                study.tell(trial, loss(np.array([list(trial.params.values())]) / 10)[0])
        seconds += timed.seconds
    return 1000 * seconds / (STUDIES_TIMED * trials)


def compare(results: dict[str, Result], pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """For each pair, the gap in log regret and a verdict by Wilcoxon's test, Holm-corrected."""
    gaps = [(results[one].regret - results[other].regret).ravel() for one, other in pairs]
    p = np.array([wilcoxon(gap).pvalue if gap.any() else 1.0 for gap in gaps])
    order = p.argsort()
    p[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return [
        (
            f"{gap.mean():+.2f} ± {gap.std(ddof=1) / np.sqrt(gap.size):.2f}",
            "no clear gap" if chance >= SIGNIFICANCE else "better" if gap.mean() < 0 else "worse",
        )
        for gap, chance in zip(gaps, p, strict=True)
    ]


def table(header: list[str], rows: list[list[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def against_random(results: dict[str, Result], trials: int) -> list[str]:
    """Print the main table and return the swarms that miss a target."""
    names = sorted(SWARMS, key=lambda name: results[name].regret.mean())
    verdicts = compare(results, [(name, "random") for name in names])
    rows, missed = [], []
    for name, (gap, verdict) in zip(names, verdicts, strict=True):
        result, in_optuna = results[name], sampler_ms(name, trials)
        ahead = (result.regret.mean(axis=1) < results["random"].regret.mean(axis=1)).sum()
        costs = [f"{result.repeats:.0%}", f"{result.ms:.3f}", f"{in_optuna:.3f}"]
        rows.append([f"`{name}`", gap, verdict, f"{ahead} of {len(FUNCTIONS)}", *costs])
        if verdict != "better" or max(result.ms, in_optuna) >= MOST_MS:
            missed.append(name)
    header = ["Swarm", "Gap to random", "Verdict", "Functions ahead", "Repeats"]
    table([*header, "ms, bare", "ms, as a sampler"], rows)
    return missed


def against_parts(results: dict[str, Result]) -> None:
    pairs = [(hybrid, part) for hybrid, parts in PARTS.items() for part in parts]
    outcomes = dict(zip(pairs, compare(results, pairs), strict=True))
    rows = []
    for hybrid, parts in PARTS.items():
        gaps = "; ".join("`{}` {}, {}".format(part, *outcomes[hybrid, part]) for part in parts)
        wins = all(outcomes[hybrid, part][1] == "better" for part in parts)
        rows.append([f"`{hybrid}`", gaps, "yes" if wins else "no"])
    table(["Hybrid", "Gap to each part", "Beats its parts"], rows)


def harder_studies(trials: int) -> None:
    """Finite spaces are checked for repeats, and a late result makes the sampler replay."""
    costs = {
        "Integer ranges only": [sampler_ms(name, trials, integers=True) for name in SWARMS],
        "Four trials at once": [sampler_ms(name, trials, workers=4) for name in SWARMS],
    }
    rows = [[study, f"{np.median(ms):.2f}", f"{max(ms):.2f}"] for study, ms in costs.items()]
    table(["Study", "ms, median swarm", "ms, slowest swarm"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the swarms on shifted problems.")
    parser.add_argument("--trials", type=int, default=150, help="evaluations in a run")
    parser.add_argument("--runs", type=int, default=40, help="runs for each function")
    options = parser.parse_args()
    if min(options.trials, options.runs) < 1:
        parser.error("--trials and --runs must be at least 1")
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    results = {name: measure(name, options.trials, options.runs) for name in (*SWARMS, "random")}
    print(f"{options.trials} trials; {options.runs} runs on each of {', '.join(FUNCTIONS)}.")
    print("A gap is the mean difference in log10 regret ± its standard error; below 0 is better.")
    missed = against_random(results, options.trials)
    print(f"\nNot better than random, or {MOST_MS} ms or slower: {', '.join(missed) or 'none'}.")
    against_parts(results)
    harder_studies(options.trials)
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
