"""What the update rules share: their constants, population size and starting points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import ClassVar

import numpy as np

from fedflock.errors import FedflockError
from fedflock.search.swarms.flock import Floats, Flock, Move

LARGEST_DEFAULT_POPULATION = 12


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise FedflockError(f"Set {name} to a whole number of at least {least}, not {value!r}.")


def check_constant(name: str, value: object, most: float = math.inf) -> None:
    if not isinstance(value, Real) or not math.isfinite(value) or not 0 <= float(value) <= most:
        allowed = "of at least 0" if math.isinf(most) else f"from 0 to {most:g}"
        raise FedflockError(f"Set {name} to a number {allowed}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Rule(ABC):
    """One algorithm. Its fields are its options; all changing state is in the `Flock`."""

    population: int | None = None

    smallest_population: ClassVar[int] = 3
    fractions: ClassVar[tuple[str, ...]] = ()
    """The constants that may not exceed 1."""

    def __post_init__(self) -> None:
        if self.population is not None:
            check_count("population", self.population, self.smallest_population)
        for name in (field.name for field in fields(self) if field.name != "population"):
            check_constant(name, getattr(self, name), 1 if name in self.fractions else math.inf)

    def size(self, budget: int) -> int:
        """The population. By default, about as many members as the budget leaves iterations."""
        fitted = min(round(math.sqrt(budget)), LARGEST_DEFAULT_POPULATION)
        return self.population or max(fitted, self.smallest_population)

    def cost(self, size: int) -> int:
        """Evaluations in one iteration."""
        return size

    def start(self, known: Floats, size: int, rng: np.random.Generator) -> tuple[int, Floats]:
        """How many of the `known` points (best first) to keep, and new ones to fill the flock."""
        kept = min(len(known), size)
        return kept, rng.uniform(-1, 1, (size - kept, known.shape[1]))

    @abstractmethod
    def moves(self, flock: Flock) -> Iterator[Move]:
        """One iteration. Each move is evaluated and settled before the next is drawn."""
