"""Search spaces as a recipe writes them: a range, or a list of choices, for each setting."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fedflock.records import Record

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

Value = bool | int | float | str
Point = dict[str, Value]


class Range(Record):
    """Of whole numbers if both ends are written as such."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low should be at most high, and above 0 in a log range")
        return self

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


Dimension = Range | Annotated[list[Value], Field(min_length=1)]
Space = Mapping[str, Dimension]


def distribution(dimension: Dimension) -> "BaseDistribution":
    from optuna import distributions

    if not isinstance(dimension, Range):
        return distributions.CategoricalDistribution(dimension)
    if dimension.is_whole:
        return distributions.IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return distributions.FloatDistribution(dimension.low, dimension.high, dimension.log)


def extremes(dimension: Dimension) -> list[Value]:
    return [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension


def holds(dimension: Dimension, value: Value) -> bool:
    if isinstance(dimension, Range):
        return not isinstance(value, str) and dimension.low <= value <= dimension.high
    return value in dimension


def count_points(space: Space) -> float:
    """Infinite if any range is continuous."""

    def count(dimension: Dimension) -> float:
        if not isinstance(dimension, Range):
            return len(dimension)
        if dimension.is_whole or dimension.low == dimension.high:
            return dimension.high - dimension.low + 1
        return math.inf

    return math.prod(map(count, space.values()))


def consensus(space: Space, points: Sequence[Point], weights: Sequence[float]) -> Point:
    """The weighted mean on each range's own scale, and a weighted vote among choices."""

    def agree(dimension: Dimension, values: list[Value]) -> Value:
        if not isinstance(dimension, Range):
            return max(dimension, key=lambda choice: np.dot([v == choice for v in values], weights))
        numbers = np.array(values, dtype=float)
        if dimension.log:
            mean = math.exp(np.average(np.log(numbers), weights=weights))
        else:
            mean = float(np.average(numbers, weights=weights))
        mean = min(max(mean, dimension.low), dimension.high)
        return round(mean) if dimension.is_whole else mean

    return {name: agree(space[name], [point[name] for point in points]) for name in space}
