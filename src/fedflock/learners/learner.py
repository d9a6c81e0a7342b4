"""The contract between a run and a learner."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import onnx

from fedflock.arrays import Arrays, Floats
from fedflock.checkpoints import Checkpoint, Checkpoints
from fedflock.data.overview import Overview
from fedflock.data.splits import Cells
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.scenes import Frame
from fedflock.features.vectors import Vectoriser
from fedflock.federation.seam import Federation, Request, add_up
from fedflock.progress import Progress
from fedflock.records import Record
from fedflock.search.spaces import Point
from fedflock.search.tuner import Trial
from fedflock.settings import Settings


@dataclass(frozen=True)
class Deadline:
    at: float = math.inf
    """On the monotonic clock."""

    def left(self) -> float:
        return self.at - time.monotonic()


@dataclass(frozen=True)
class Job:
    settings: Settings
    overview: Overview
    federation: Federation
    checkpoints: Checkpoints
    progress: Progress
    deadline: Deadline
    fits: int
    """How many models the run will ask for: one for each test fold, and the final one."""
    start: Checkpoint | None = None
    """The model of the run that `--init` names."""


class CurvePoint(Record):
    round: int
    training_loss: float
    validation_loss: float
    validation_accuracy: float


@dataclass(frozen=True)
class Fitted:
    """A tuned, calibrated model, and how it was come by."""

    preprocessing: Preprocessing | Vectoriser | Frame
    summary: str
    chosen: Point
    score: Callable[[Cells], Request]
    """A request for this model's `tally` on those cells, with a count of `faces_missing`."""
    probabilities: Callable[[Any], Floats]
    """Of one preprocessed sample, by the learner's own arithmetic: the check on `export`."""
    export: Callable[[], onnx.ModelProto]
    checkpoint: Checkpoint
    """What a later run's `--init` starts from."""
    validation: Arrays
    trials: list[Trial] = field(default_factory=list)
    curve: list[CurvePoint] = field(default_factory=list)
    work: float = 0
    """Training images processed, search included. Nothing for a closed form."""
    notes: list[str] = field(default_factory=list)
    threshold: float = 0
    """A detector's working confidence: where its F1 on validation is best."""


@dataclass(frozen=True)
class Alone:
    """How sites do on their own test samples with a model trained on their own data only."""

    total: Arrays
    by_site: dict[int, Arrays]
    """Empty unless the federation is inspected. May cover only some sites, as `total` then does."""
    note: str

    @classmethod
    def asked(cls, federation: Federation, request: Request, note: str) -> Self:
        """For a learner whose sites train and score their own model in one request."""
        if not federation.inspected:
            return cls(federation.total(request), {}, note)
        by_site = dict(enumerate(federation.each(request)))
        return cls(add_up(by_site.values()), by_site, note)


class Learner(Protocol):
    def fit(self, cells: Cells) -> Fitted:
        """Search, train and calibrate, on these cells and no others."""

    def alone(self, cells: Cells, test: Cells) -> Alone | None:
        """The baseline for an earlier `fit` of `cells`, where it can be had."""
