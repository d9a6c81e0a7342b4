"""The Snake Optimizer: Hashim & Hussien 2022."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflock.errors import FedflockError
from fedflock.search.swarms.flock import Floats, Flock, Move
from fedflock.search.swarms.rule import Rule


@dataclass(frozen=True, kw_only=True)
class Snakes(Rule):
    """Two sexes search while food is scarce, feed while it is hot, then fight or mate."""

    smallest_population = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population and self.population % 2:
            raise FedflockError(f"Snakes pair up: set an even population, not {self.population}.")

    def size(self, budget: int) -> int:
        return super().size(budget) // 2 * 2

    def moves(self, flock: Flock) -> Iterator[Move]:
        x, g = flock.x, flock.g
        heat, food = math.exp(-flock.tau), 0.5 * math.exp(flock.tau - 1)
        if food < 0.25:
            points = _search(flock)
        elif heat > 0.6:
            points = g + flock.sign(len(x), 1) * 2 * heat * flock.r(*x.shape) * (g - x)
        else:
            points = _fight_or_mate(flock, food)
        yield Move(points, flock.everyone)


def _search(flock: Flock) -> Floats:
    """Each coordinate lands near that of a random snake of the same sex."""
    x, half = flock.x, flock.size // 2
    guides = (flock.everyone // half * half)[:, None] + flock.pick(half, *x.shape)
    ability = flock.ability(flock.f[guides], flock.f[:, None])
    return np.take_along_axis(x, guides, axis=0) + 0.05 * ability * flock.u(*x.shape)


def _fight_or_mate(flock: Flock, food: float) -> Floats:
    x, (males, females) = flock.x, flock.halves()
    fighting = flock.r() < 0.4
    if fighting:
        others = np.repeat([flock.best_of(females), flock.best_of(males)], len(males))
    else:
        others = np.concatenate([females, males])
    ability = flock.ability(flock.f[others], flock.f)[:, None]
    points = x + 2 * ability * flock.r(*x.shape) * (food * x[others] - x)
    if not fighting and flock.r() < 0.5:
        points[[flock.worst_of(males), flock.worst_of(females)]] = flock.u(2, flock.dimensions)
    return points
