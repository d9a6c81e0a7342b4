"""Two models on the same images: how each does, and how much worse the second may be."""

import math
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
from fedflock.metrics.jackknife import gain_between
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
    groups = [samples[start::_GROUPS] for start in range(_GROUPS)]
    skipped: list[Skipped] = []
    before = list(tallies(first, catalogue, groups, skipped, progress))
    _require_any(images := len(samples) - len(skipped), sorted(skipped), catalogue, progress)
    after = list(tallies(second, catalogue, groups, [], progress))
    measure, figure = (
        ("mAP@0.5", _map50) if isinstance(first, ObjectModel) else ("mean IoU", mean_iou)
    )
    figures = figure(add_up(before)), figure(add_up(after))
    gain = gain_between(before, after, figure)
    bound = 100 * (stdtrit(_GROUPS - 1, 0.95) * gain.error - gain.size)
    return Paired(measure, figures, bound if images >= _GROUPS else 100, images)


def most_points_lost(was_right: NDArray[np.bool_], is_right: NDArray[np.bool_]) -> float:
    """From paired answers, with half a count added to each cell (Agresti and Min 2005)."""
    lost, gained = (was_right & ~is_right).sum() + 0.5, (is_right & ~was_right).sum() + 0.5
    count = len(was_right) + 2
    spread = math.sqrt(lost + gained - (lost - gained) ** 2 / count)
    return float(100 * (lost - gained + _Z_95 * spread) / count)


def _map50(total: Arrays) -> float:
    return mean_precision(total)[0]


def _require_any(
    images: int, skipped: list[Skipped], catalogue: Catalogue, progress: Progress
) -> None:
    progress.skipped(skipped)
    if not images:
        raise FedflockError(f"No image to check on in {catalogue.root} is readable: check them.")
