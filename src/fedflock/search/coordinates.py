"""Optuna's ranges as coordinates in [-1, 1]. Values are in Optuna's internal form: floats."""

import math
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)


def count_values(distribution: BaseDistribution) -> float:
    """How many values the range holds; infinity if it is continuous."""
    low, high, step, _ = bounds(distribution)
    return round((high - low) / step) + 1 if step else math.inf


def indices_of(distribution: BaseDistribution, params: list[Any]) -> list[int]:
    """The positions in a discrete range of values as trials hold them, not in internal form."""
    if isinstance(distribution, CategoricalDistribution):
        return [int(distribution.to_internal_repr(param)) for param in params]
    low, _, step, _ = bounds(distribution)
    return [round((param - low) / step) for param in params]


def value_at(distribution: BaseDistribution, index: int) -> float:
    low, high, step, _ = bounds(distribution)
    return min(low + index * step, high)


def bounds(distribution: BaseDistribution) -> tuple[float, float, float, bool]:
    """Low, high, step (0 if continuous) and whether the scale is logarithmic."""
    if isinstance(distribution, CategoricalDistribution):
        return 0, len(distribution.choices) - 1, 1, False
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return distribution.low, distribution.high, distribution.step or 0, distribution.log
    raise TypeError(f"{type(distribution).__name__} is not a float, integer or categorical range.")


def decode(distribution: BaseDistribution, coordinate: float) -> float:
    low, high, step, log = bounds(distribution)
    start, end = _scale(low, high, step, log)
    share = (coordinate + 1) / 2
    value = (1 - share) * start + share * end
    value = math.exp(value) if log else value
    if step:
        value = low + round((value - low) / step) * step
    return min(max(value, low), high)


def encode(distribution: BaseDistribution, value: float) -> float:
    """The coordinate of `value`, or of the nearer end if it lies outside the range."""
    low, high, step, log = bounds(distribution)
    start, end = _scale(low, high, step, log)
    value = min(max(value, low), high)
    return 2 * ((math.log(value) if log else value) - start) / (end - start) - 1


def _scale(low: float, high: float, step: float, log: bool) -> tuple[float, float]:
    # Half a step at each end gives the first and last values bins as wide as the others.
    low, high = low - step / 2, high + step / 2
    return (math.log(low), math.log(high)) if log else (low, high)
