"""The state that every swarm moves: positions in the box [-1, 1]^d and their losses."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Members = NDArray[np.intp]

EPSILON = 1e-12
# Losses are clipped to this size, so that their differences and ratios stay finite.
LARGEST_LOSS = 1e100
TRAIL_LENGTH = 4


@dataclass(frozen=True)
class Move:
    """Points to evaluate, one for each of `members`. A greedy move keeps only improvements."""

    points: Floats
    members: Members
    greedy: bool = True


class Flock:
    """A population, with the papers' symbols where they have one.

    Attributes:
        x, f: Each member's kept position and its loss.
        latest, latest_f: Each member's last proposal and its loss, kept or not.
        trail, trail_f: `x` and `f` at the start of this iteration and of the three before.
        g, g_f: The best point known when this iteration began, and its loss.
        t, iterations: The clock; t runs from 1 to `iterations`, then starts again.
    """

    def __init__(self, x: Floats, f: Floats, iterations: int, rng: np.random.Generator) -> None:
        self.x, self.f = x.copy(), f.copy()
        self.latest, self.latest_f = x.copy(), f.copy()
        self.trail, self.trail_f = np.stack([x] * TRAIL_LENGTH), np.stack([f] * TRAIL_LENGTH)
        self.velocity = np.zeros_like(x)
        self.size, self.dimensions = x.shape
        self.everyone: Members = np.arange(self.size)
        self.g: Floats = x[f.argmin()].copy()
        self.g_f = float(f.min())
        self.t, self.iterations = 0, iterations
        self.rng = rng
        self._record = self.g, self.g_f

    def begin_iteration(self) -> None:
        self.t = self.t % self.iterations + 1
        self.g, self.g_f = self._record
        self.trail = np.concatenate([self.x[None], self.trail[:-1]])
        self.trail_f = np.concatenate([self.f[None], self.trail_f[:-1]])

    def settle(self, move: Move, losses: Floats) -> None:
        """Take in the losses of an evaluated move."""
        self.latest[move.members], self.latest_f[move.members] = move.points, losses
        kept = losses < self.f[move.members] if move.greedy else slice(None)
        self.x[move.members[kept]], self.f[move.members[kept]] = move.points[kept], losses[kept]
        if losses.min() < self._record[1]:
            self._record = move.points[losses.argmin()].copy(), float(losses.min())

    @property
    def tau(self) -> float:
        """t/T: the share of the schedule that is spent once this iteration ends."""
        return self.t / self.iterations

    @property
    def remaining(self) -> float:
        """1 - (t-1)/T: the share of the schedule that was left when this iteration began."""
        return 1 - (self.t - 1) / self.iterations

    def ranking(self) -> Members:
        """The members from best to worst."""
        return np.argsort(self.f, kind="stable")

    def best_of(self, members: Members) -> int:
        return int(members[self.f[members].argmin()])

    def worst_of(self, members: Members) -> int:
        return int(members[self.f[members].argmax()])

    def halves(self) -> tuple[Members, Members]:
        return self.everyone[: self.size // 2], self.everyone[self.size // 2 :]

    def ability(self, target: Floats | float, own: Floats) -> Floats:
        """E = exp(-f(target) / f(own)). It assumes f >= 0, so the best loss is lifted to zero."""
        floor = min(self.g_f, 0.0)
        return np.exp(-(target - floor) / (own - floor + EPSILON))

    def r(self, *shape: int) -> Floats:
        """Uniform draws from [0, 1)."""
        return self.rng.random(shape)

    def u(self, *shape: int) -> Floats:
        """Uniform draws from [-1, 1)."""
        return 2 * self.r(*shape) - 1

    def n(self, *shape: int) -> Floats:
        """Standard normal draws."""
        return self.rng.standard_normal(shape)

    def sign(self, *shape: int) -> Floats:
        return np.where(self.r(*shape) < 0.5, 1.0, -1.0)

    def pick(self, choices: int, *shape: int) -> Members:
        """Uniform draws from range(choices)."""
        return (self.r(*shape) * choices).astype(np.intp)

    def other_than(self, taken: Members, choices: int) -> Members:
        """For each of `taken`, a different uniform draw from range(choices)."""
        return (taken + 1 + self.pick(choices - 1, len(taken))) % choices
