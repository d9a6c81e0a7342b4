"""The Smart Flower algorithm (Sattar & Salim 2021) and the two variants in FP-SFOA.

They share the sunny step and differ in the cloudy one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflock.errors import FedflockError
from fedflock.search.swarms.flock import Floats, Flock, Move
from fedflock.search.swarms.rule import Rule


@dataclass(frozen=True, kw_only=True)
class Flowers(Rule):
    """SFOA: each flower sways along the line to the best point."""

    def moves(self, flock: Flock) -> Iterator[Move]:
        x = flock.x
        omega = np.pi * flock.r(flock.size, 1)
        s = (2.5 - 2 * flock.tau) * np.sin(omega + 0.1 * np.arange(flock.dimensions))
        chi = np.where(100 * flock.r(*x.shape) <= 24, flock.r(*x.shape), 1)
        sunny = flock.r(flock.size, 1) < 0.5
        points = np.where(sunny, x + s * (chi * flock.g - x), self.cloudy(flock, s))
        yield Move(points, flock.everyone, greedy=False)

    def cloudy(self, flock: Flock, s: Floats) -> Floats:
        return flock.x + s * (flock.g - flock.x)


@dataclass(frozen=True, kw_only=True)
class PoliticalFlowers(Flowers):
    """PSFOA, eq. 18: the cloudy step starts from the last position."""

    def cloudy(self, flock: Flock, s: Floats) -> Floats:
        r = flock.r(*s.shape)
        k = np.divide(r * s, r - 1 + s, out=np.ones_like(s), where=r - 1 + s != 0)
        before: Floats = flock.trail[1]
        # k has a pole at r + s = 1.
        return before + k.clip(-1, 2) * (flock.g - before)


@dataclass(frozen=True, kw_only=True)
class FractionalFlowers(PoliticalFlowers):
    """FP-SFOA, eq. 43: PSFOA with a memory of four positions. At order 1 it is PSFOA."""

    order: float = 0.5

    fractions = ("order",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order == 0:
            raise FedflockError("Set order to a number above 0 and at most 1, not 0.")

    def cloudy(self, flock: Flock, s: Floats) -> Floats:
        h = self.order
        a = np.cumprod([h, (1 - h) / 2, (2 - h) / 3, (3 - h) / 4])
        # As printed the weights do not sum to 1, so a converged flower would jump away.
        memory = np.tensordot(a / a.sum(), flock.trail, axes=1)
        return super().cloudy(flock, s) + (memory - flock.x)
