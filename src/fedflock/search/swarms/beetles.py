"""The Dung Beetle Optimizer (Xue & Shen 2023), and Fed-HOER's simpler rule of that name."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflock.search.swarms.flock import Floats, Flock, Members, Move
from fedflock.search.swarms.rule import Rule


@dataclass(frozen=True, kw_only=True)
class DungBeetles(Rule):
    """Of every 30 beetles, 6 roll, 6 breed, 7 forage and 11 steal."""

    smallest_population = 4  # One for each role.

    def moves(self, flock: Flock) -> Iterator[Move]:
        ends = np.cumsum([round(flock.size * share / 30) for share in (6, 6, 7)])
        rollers, breeders, foragers, thieves = np.split(flock.everyone, ends)
        yield Move(_roll(flock, rollers), rollers)

        local_best = flock.latest[flock.latest_f.argmin()]
        points = [
            _breed(flock, flock.x[breeders], local_best),
            _forage(flock, flock.x[foragers]),
            _steal(flock, flock.x[thieves], local_best),
        ]
        yield Move(np.concatenate(points), flock.everyone[len(rollers) :])


def _roll(flock: Flock, rollers: Members) -> Floats:
    x, before = flock.x[rollers], flock.trail[1, rollers]
    if flock.r() < 0.9:
        worst = flock.latest[flock.latest_f.argmax()]
        a = np.where(flock.r(len(x), 1) < 0.9, 1, -1)
        return np.asarray(x + 0.3 * np.abs(x - worst) + 0.1 * a * before)
    degrees = 1 + flock.pick(180, len(x), 1)
    slope = np.where(degrees % 90 == 0, 0, np.tan(np.radians(degrees)))
    return np.asarray(x + slope * np.abs(x - before))


def _region(flock: Flock, centre: Floats) -> tuple[Floats, Floats]:
    # The original has no absolute value, which turns the region inside out below zero.
    radius = (1 - flock.tau) * np.abs(centre)
    return (centre - radius).clip(-1, 1), (centre + radius).clip(-1, 1)


def _breed(flock: Flock, x: Floats, local_best: Floats) -> Floats:
    low, high = _region(flock, local_best)
    brood = local_best + flock.r(*x.shape) * (x - low) + flock.r(*x.shape) * (x - high)
    return brood.clip(low, high)


def _forage(flock: Flock, x: Floats) -> Floats:
    low, high = _region(flock, flock.g)
    return x + flock.n(len(x), 1) * (x - low) + flock.r(*x.shape) * (x - high)


def _steal(flock: Flock, x: Floats, local_best: Floats) -> Floats:
    return flock.g + 0.5 * flock.n(*x.shape) * (np.abs(x - local_best) + np.abs(x - flock.g))


@dataclass(frozen=True, kw_only=True)
class HoerBeetles(Rule):
    """Fed-HOER eq. 5: x + alpha (g - x) + beta delta.

    With probability `c`, delta is the difference of two members; otherwise it is fading noise.
    """

    c: float = 0.5

    fractions = ("c",)

    def moves(self, flock: Flock) -> Iterator[Move]:
        x, size = flock.x, flock.size
        one = flock.pick(size, size)
        difference = x[one] - x[flock.other_than(one, size)]
        delta = np.where(flock.r(size, 1) < self.c, difference, flock.remaining * flock.u(*x.shape))
        alpha, beta = flock.r(2, size, 1)
        yield Move(x + alpha * (flock.g - x) + beta * delta, flock.everyone)
