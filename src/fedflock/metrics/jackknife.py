"""The uncertainty of any figure that comes from a summed tally."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fedflock.arrays import Arrays
from fedflock.federation.seam import add_up


class Gain(NamedTuple):
    size: float
    error: float
    """The standard error; infinite with a single group."""


def gain_between(
    before: Sequence[Arrays], after: Sequence[Arrays], figure: Callable[[Arrays], float]
) -> Gain:
    """From two models' tallies on the same groups of samples, leaving out a group at a time."""

    def gain(without: int | None) -> float:
        old, new = (
            figure(add_up(counts for place, counts in enumerate(groups) if place != without))
            for groups in (before, after)
        )
        return new - old

    if (count := len(before)) < 2:
        return Gain(gain(None), math.inf)
    return Gain(gain(None), math.sqrt((count - 1) * np.var(list(map(gain, range(count))))))
