"""What the benchmark asks of the peer, and what it gets back."""

from typing import NamedTuple

TRAIN, VALIDATION, TEST = range(3)


class Task(NamedTuple):
    model: str
    size: int
    sites: int
    rounds: int
    """Of each trial."""
    settings: dict[str, float | str]
    """The only trial's, or the first one's."""
    width: int = 0
    grey: bool = True
    bfloat16: bool = False
    validate_every: int = 1
    space: dict[str, tuple[float, float] | list[int]] | None = None
    """A pair is a logarithmic range, and a list holds choices."""
    budget: float = 0
    """Seconds, counted from the start of the process."""
    search_share: float = 1
    """The rest of the budget trains the winning settings afresh, for as many rounds as fit."""


class Leader(NamedTuple):
    """A model that was the best so far on validation."""

    seconds: float
    validation_accuracy: float
    test_accuracy: float
