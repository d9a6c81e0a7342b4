"""The Political Optimizer: Askari, Younas & Saeed 2020."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflock.errors import FedflockError
from fedflock.search.swarms.flock import Floats, Flock, Members, Move
from fedflock.search.swarms.rule import Rule


@dataclass(frozen=True, kw_only=True)
class Politicians(Rule):
    """Members sit in a square: its rows are parties and its columns constituencies."""

    smallest_population = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population and math.isqrt(self.population) ** 2 != self.population:
            raise FedflockError(
                f"Set the population of po to a square such as 9 or 64, not {self.population}."
            )

    def size(self, budget: int) -> int:
        # Two parties of two collapse so fast that they lose to random search.
        return self.population or 9

    def cost(self, size: int) -> int:
        return size + math.isqrt(size)

    def moves(self, flock: Flock) -> Iterator[Move]:
        q = math.isqrt(flock.size)
        parties = flock.everyone.reshape(q, q)
        leaders, winners = _best_in_rows(flock, parties), _best_in_rows(flock, parties.T)
        points = _campaign(flock, flock.x, flock.x[np.repeat(leaders, q)])
        points = _campaign(flock, points, flock.x[np.tile(winners, q)])

        seats = _switch_parties(flock, parties)
        flock.trail, flock.trail_f = flock.trail[:, seats], flock.trail_f[:, seats]
        yield Move(points[seats], flock.everyone, greedy=False)

        winners = _best_in_rows(flock, parties.T)
        x, z = flock.x[winners], flock.x[winners[flock.other_than(np.arange(q), q)]]
        yield Move(z + flock.u(*x.shape) * (z - x), winners)


def _best_in_rows(flock: Flock, rows: Members) -> Members:
    return np.array([flock.best_of(row) for row in rows])


def _campaign(flock: Flock, x: Floats, z: Floats) -> Floats:
    """Move by the target z, according to which of x, z and the last position lies between."""
    before = flock.trail[1]
    improved = (flock.f <= flock.trail_f[1])[:, None]
    r, u = flock.r(*x.shape), flock.u(*x.shape)
    around = z + u * (x - z)
    return np.select(
        [(x - before) * (z - x) >= 0, (z - before) * (x - z) >= 0],
        [
            np.where(improved, z + r * (z - x), around),
            np.where(improved, around, before + r * (x - before)),
        ],
        z + u * (before - z),
    )


def _switch_parties(flock: Flock, parties: Members) -> Members:
    """Who holds each seat once some members have swapped with another party's worst."""
    seats, q = flock.everyone.copy(), len(parties)
    switching = np.flatnonzero(flock.r(flock.size) < flock.remaining)
    for seat, party in zip(switching, parties[flock.other_than(switching // q, q)], strict=True):
        worst = party[flock.f[seats[party]].argmax()]
        seats[seat], seats[worst] = seats[worst], seats[seat]
    return seats
