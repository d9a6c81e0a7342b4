"""Two models on the same images: how each does, and how much worse the second may be."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from fedflock.arrays import Arrays
from fedflock.data import Catalogue, Sample, Skipped
from fedflock.errors import FedflockError
from fedflock.federation.seam import add_up
from fedflock.inference.answering import answers_for
from fedflock.inference.model import Answer, Model, ObjectModel, SceneModel
from fedflock.inference.scene_scoring import tallies
from fedflock.metrics.objects import mean_precision
from fedflock.metrics.pixels import mean_iou
from fedflock.progress import Progress

_Z_95 = 1.645
"""One-sided."""
_GROUPS = 16


class Paired(NamedTuple):
    measure: str
    figures: tuple[float, float]
    most_points_lost: float
    """The 95% upper bound, in hundredths of the measure."""
    images: int
    agreement: float | None = None


def pair_labels(
    first: Model, second: Model, catalogue: Catalogue, samples: list[Sample], progress: Progress
) -> Paired:
    with progress.task("Scoring", 2 * len(samples)) as advance:
        ours, theirs = (answers_for(m, catalogue, samples, advance) for m in (first, second))
    rows = [
        (sample.label, one.label, other.label)
        for sample, one, other in zip(samples, ours, theirs, strict=True)
        if isinstance(one, Answer) and isinstance(other, Answer)
    ]
    _require_any(len(rows), [s for s in ours if isinstance(s, Skipped)], catalogue, progress)
    truth, before, after = np.array(rows).T
    figures = (before == truth).mean(), (after == truth).mean()
    bound = most_points_lost(before == truth, after == truth)
    return Paired("accuracy", figures, bound, len(rows), (before == after).mean())


def pair_scenes(
    first: SceneModel,
    second: SceneModel,
    catalogue: Catalogue,
    samples: list[Sample],
    progress: Progress,
) -> Paired:
    groups = [samples[start::_GROUPS] for start in range(min(_GROUPS, len(samples)))]
    skipped: list[Skipped] = []
    before = list(tallies(first, catalogue, groups, skipped, progress))
    _require_any(images := len(samples) - len(skipped), sorted(skipped), catalogue, progress)
    after = list(tallies(second, catalogue, groups, [], progress))
    measure, figure = (
        ("mAP@0.5", _map50) if isinstance(first, ObjectModel) else ("mean IoU", mean_iou)
    )
    figures = figure(add_up(before)), figure(add_up(after))
    return Paired(measure, figures, most_points_lost_in_groups(before, after, figure), images)


def most_points_lost(was_right: NDArray[np.bool_], is_right: NDArray[np.bool_]) -> float:
    """From paired answers, with half a count added to each cell (Agresti and Min 2005)."""
    lost, gained = (was_right & ~is_right).sum() + 0.5, (is_right & ~was_right).sum() + 0.5
    count = len(was_right) + 2
    spread = math.sqrt(lost + gained - (lost - gained) ** 2 / count)
    return float(100 * (lost - gained + _Z_95 * spread) / count)


def most_points_lost_in_groups(
    before: Sequence[Arrays], after: Sequence[Arrays], figure: Callable[[Arrays], float]
) -> float:
    """For a figure that is no mean over images: a jackknife that leaves out a group at a time."""

    def loss(without: int | None) -> float:
        old, new = (
            figure(add_up(counts for place, counts in enumerate(groups) if place != without))
            for groups in (before, after)
        )
        return old - new

    if (count := len(before)) < 2:
        return 100.0
    error = math.sqrt((count - 1) * np.var([loss(without) for without in range(count)]))
    return float(100 * (loss(None) + stdtrit(count - 1, 0.95) * error))


def _map50(total: Arrays) -> float:
    return mean_precision(total)[0]


def _require_any(
    images: int, skipped: list[Skipped], catalogue: Catalogue, progress: Progress
) -> None:
    progress.skipped(skipped)
    if not images:
        raise FedflockError(f"No image to check on in {catalogue.root} is readable: check them.")
