"""The contract between the round loop and what it trains."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from fedflock.arrays import Arrays, Floats
from fedflock.data.splits import Cells
from fedflock.federation.seam import Request
from fedflock.learners.gradient.blueprint import Blueprint
from fedflock.learners.learner import Job
from fedflock.settings import Settings


class Validation(NamedTuple):
    model: Arrays
    """The weights, and whatever else was measured to go with them."""
    loss: float
    """Not finite if training diverged."""
    accuracy: float
    """The task's headline figure."""
    error: float | None = None
    """What `search.objective = "error"` lowers, if not 1 less the accuracy."""


class Trainee(Protocol):
    """One kind of model under one set of settings, as the coordinator sees it."""

    @property
    def architecture(self) -> Blueprint: ...

    def first_weights(self) -> Floats: ...

    def request(self, weights: Floats, steps: dict[str, Any]) -> Request:
        """A `LocalSteps`. `steps` has all of that class's fields but the architecture."""

    def validate(self, weights: Floats, seed: tuple[int, ...]) -> Validation:
        """On the course's validation cells, at every site."""

    def score(self, model: Arrays, cells: Cells) -> Request:
        """For the task's tally."""


@dataclass(frozen=True)
class Course:
    """What all trials of one search share."""

    job: Job
    trainee: Callable[["Course", Settings], Trainee]
    training: Cells
    validation: Cells
    samples: float
    """In the training cells."""
    rounds: int
    stage: str = ""
    """Keeps apart the checkpoints of a learner that trains several models."""
    site: int | None = None
    """Train at this site alone. Validation still uses every site."""
