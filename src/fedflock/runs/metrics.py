"""What `metrics.json` holds, and all that the report is drawn from."""

from typing import Literal

from fedflock.data.catalogue import NOUNS, Task
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.scenes import Frame
from fedflock.features.vectors import Vectoriser
from fedflock.federation.account import Account
from fedflock.learners.learner import CurvePoint
from fedflock.metrics.objects import ObjectScores
from fedflock.metrics.pixels import MaskScores
from fedflock.metrics.scores import Scores
from fedflock.records import Record
from fedflock.search.spaces import Point


class DataFacts(Record):
    task: Task = "images"
    reading: str
    labels: list[str]
    samples: int
    people: int
    sites: int
    skipped: int
    """Files or rows that could not be read."""
    dropped: int
    """Images left out because a copy of them, or their person, lies in another split."""
    training: int
    """Images that tuned and trained the exported model."""

    @property
    def noun(self) -> str:
        return NOUNS[self.task]


class SiteResult(Record):
    """The run's measure on the site's own test images."""

    name: str
    samples: int
    federated: float
    alone: float | None


class Baseline(Record):
    """Both figures are on the same test images: those of the sites that trained alone."""

    samples: int
    federated: float
    alone: float
    note: str


class TrialResult(Record):
    point: Point
    losses: dict[int, float | None]
    """Validation loss by rounds trained, or under 1 for a closed form. None where it failed."""


class SearchResult(Record):
    """Of the exported model. Each test fold ran a search of its own, without its test data."""

    method: str
    objective: str
    chosen: Point
    trials: list[TrialResult]
    validation_accuracy: float


class Cost(Record):
    seconds: float
    images_trained: int
    bytes_to_sites: int
    bytes_from_sites: int
    exchanges: int
    model_bytes: int
    resumed: bool
    """If so, the time and the traffic are those of the last command only."""


class RunFacts(Record):
    """What a run tells beside its test scores, whatever the task.

    The figures of folds, sites, the baseline and validation are all in the run's `measure`, also
    where format 1 calls them accuracies.
    """

    format: Literal[1] = 1
    protocol: str
    unseen_people: bool
    unseen_sites: bool = False
    fold_accuracies: list[float]
    learner: str
    model: str
    preprocessing: Preprocessing | Vectoriser | Frame
    data: DataFacts
    sites: list[SiteResult]
    """Empty where single sites' replies are masked."""
    baseline: Baseline | None
    search: SearchResult
    curve: list[CurvePoint]
    cost: Cost
    notes: list[str]
    federation: Account | None = None
    """None where the sites were simulated."""


class LabelMetrics(RunFacts, Scores):
    measure: Literal["accuracy"] = "accuracy"


class ObjectMetrics(RunFacts, ObjectScores):
    measure: Literal["map50"] = "map50"


class MaskMetrics(RunFacts, MaskScores):
    measure: Literal["mean_iou"] = "mean_iou"


Metrics = LabelMetrics | ObjectMetrics | MaskMetrics
"""The scores are those of the test data, summed over folds and sites."""
