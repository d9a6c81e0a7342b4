"""The Walrus Optimization Algorithm (WaOA): Trojovský & Dehghani 2023."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflock.search.swarms.flock import Flock, Move
from fedflock.search.swarms.rule import Rule


@dataclass(frozen=True, kw_only=True)
class Walruses(Rule):
    """The herd feeds, migrates, then escapes; `flock.x` is updated in place between the three."""

    def cost(self, size: int) -> int:
        return 3 * size

    def moves(self, flock: Flock) -> Iterator[Move]:
        x, size, herd = flock.x, flock.size, flock.everyone
        i = 1 + flock.pick(2, size, 1)
        yield Move(x + flock.r(*x.shape) * (flock.g - i * x), herd)

        i = 1 + flock.pick(2, size, 1)
        k = flock.other_than(herd, size)
        heading = np.where((flock.f[k] < flock.f)[:, None], x[k] - i * x, x - x[k])
        yield Move(x + flock.r(size, 1) * heading, herd)

        # The original then clips to [-1/t, 1/t], which drags every walrus to the origin.
        yield Move(x + flock.u(*x.shape) / flock.t, herd)
