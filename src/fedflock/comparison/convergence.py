"""The best validation loss that a search had seen, against the work that it had done."""

import math
import statistics
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from fedflock.comparison.lineup import sampled_share
from fedflock.records import unless_auto
from fedflock.runs.metrics import TrialResult
from fedflock.settings import Settings
from fedflock.settings.sources import trains_by_rounds

Curve = list[tuple[float, float]]
"""Work and loss. Work is counted in passes over the training data, or else in trials."""


def best_so_far(trials: Sequence[TrialResult], settings: Settings) -> Curve:
    """A failed trial costs the work that it was allotted, and improves nothing."""
    curve, work, best = [], 0.0, math.inf
    for trial, rounds, loss in _in_training_order(trials):
        work += rounds * _work_per_round(trial, settings)
        if math.isfinite(best := min(best, math.inf if loss is None else loss)):
            curve.append((round(work, 9), best))
    return curve


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """From where all have begun. A search that has ended keeps its last value."""
    if not all(curves):
        return []
    start = max(curve[0][0] for curve in curves)
    works = sorted({work for curve in curves for work, _ in curve if work >= start})

    def loss_after(curve: Curve, work: float) -> float:
        return curve[bisect_right(curve, (work, math.inf)) - 1][1]

    return [(work, statistics.fmean(loss_after(c, work) for c in curves)) for work in works]


def _in_training_order(
    trials: Sequence[TrialResult],
) -> Iterator[tuple[TrialResult, int, float | None]]:
    """Each stretch of rounds with its loss. Survivors go on in the order of their last loss."""
    done = 0
    for rung in sorted({rung for trial in trials for rung in trial.losses}):
        survivors = [trial for trial in trials if rung in trial.losses]
        last_losses = [trial.losses.get(done) or 0 for trial in survivors]
        for place in sorted(range(len(survivors)), key=last_losses.__getitem__):
            yield survivors[place], rung - done, survivors[place].losses[rung]
        done = rung


def _work_per_round(trial: TrialResult, settings: Settings) -> float:
    if not trains_by_rounds(settings.learner):
        return 1
    usual = unless_auto(settings.network.local_epochs, 1.0)
    epochs = float(trial.point.get("network.local_epochs", usual))
    if settings.search.scope == "site":
        return epochs / unless_auto(settings.sites, 1)
    return epochs * sampled_share(settings)
