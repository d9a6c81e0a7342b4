"""All that a run needs to know of how its task is scored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from fedflock.arrays import Arrays
from fedflock.data.catalogue import Task
from fedflock.federation.seam import add_up
from fedflock.metrics.objects import mean_precision, reaching, summarise_objects
from fedflock.metrics.pixels import mean_iou, summarise_pixels
from fedflock.metrics.scores import summarise
from fedflock.metrics.tally import accuracy
from fedflock.runs.metrics import LabelMetrics, MaskMetrics, Metrics, ObjectMetrics, RunFacts


class FoldTally(NamedTuple):
    """One fold's tally, and the confidence from which its model keeps a box."""

    total: Arrays
    threshold: float


class Scoring(ABC):
    truth: ClassVar[str]
    """The part of a tally that is all zeros where there was nothing to get right."""
    objectives: ClassVar[dict[str, str]]
    """What a search minimises, by `search.objective`."""

    @abstractmethod
    def figure(self, total: Arrays) -> float:
        """The run's measure."""

    @abstractmethod
    def metrics(self, facts: RunFacts, folds: Sequence[FoldTally], threshold: float) -> Metrics:
        """`threshold` is that of the exported model."""

    def samples(self, total: Arrays) -> int:
        return round(float(total["samples"]))

    def essentials(self, total: Arrays) -> Arrays:
        """Just enough for `figure` and `samples`, as it is kept for each of thousands of sites."""
        return {name: total[name] for name in (self.truth, "samples")}


class LabelScoring(Scoring):
    truth = "confusion"
    objectives: ClassVar = {"loss": "calibrated log loss", "error": "error rate"}

    def figure(self, total: Arrays) -> float:
        return accuracy(total)

    def metrics(self, facts: RunFacts, folds: Sequence[FoldTally], threshold: float) -> Metrics:
        scores = summarise(_sum(folds), facts.data.labels, facts.data.people)
        return LabelMetrics(**dict(scores), **dict(facts))

    def samples(self, total: Arrays) -> int:
        return round(float(total["confusion"].sum()))

    def essentials(self, total: Arrays) -> Arrays:
        return {"confusion": total["confusion"]}


class ObjectScoring(Scoring):
    truth = "objects"
    objectives: ClassVar = {"loss": "loss", "error": "shortfall in mAP"}

    def figure(self, total: Arrays) -> float:
        return mean_precision(self.essentials(total))[0]

    def metrics(self, facts: RunFacts, folds: Sequence[FoldTally], threshold: float) -> Metrics:
        # The exported model's threshold was chosen on images that tested the folds' models.
        kept = add_up(reaching(*fold) for fold in folds)
        data = facts.data
        scores = summarise_objects(_sum(folds), data.labels, data.people, threshold, kept)
        return ObjectMetrics(**dict(scores), **dict(facts))

    def essentials(self, total: Arrays) -> Arrays:
        at_half = {name: total[name][:, :1].copy() for name in ("hits", "false_boxes")}
        return super().essentials(total) | at_half


class MaskScoring(Scoring):
    truth = "megapixels"
    objectives: ClassVar = {"loss": "loss", "error": "shortfall in mean IoU"}

    def figure(self, total: Arrays) -> float:
        return mean_iou(total)

    def metrics(self, facts: RunFacts, folds: Sequence[FoldTally], threshold: float) -> Metrics:
        scores = summarise_pixels(_sum(folds), facts.data.labels, facts.data.people)
        return MaskMetrics(**dict(scores), **dict(facts))


def scoring_for(task: Task) -> Scoring:
    return {"objects": ObjectScoring(), "masks": MaskScoring()}.get(task, LabelScoring())


def _sum(folds: Sequence[FoldTally]) -> Arrays:
    return add_up(fold.total for fold in folds)
