"""Particle swarms. A particle is at `flock.latest`; its personal best p is `flock.x`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflock.search.swarms.flock import Flock, Move
from fedflock.search.swarms.genetic import Breeder
from fedflock.search.swarms.rule import Rule


@dataclass(frozen=True, kw_only=True)
class Particles(Rule):
    """PSO: Kennedy & Eberhart 1995, with the inertia of Shi & Eberhart 1998."""

    inertia: float = 0.7298
    c1: float = 1.49618
    c2: float = 1.49618
    max_velocity: float = 0.4

    def moves(self, flock: Flock) -> Iterator[Move]:
        x, p, g = flock.latest, flock.x, flock.g
        v = (
            self.inertia * flock.velocity
            + self.c1 * flock.r(*x.shape) * (p - x)
            + self.c2 * flock.r(*x.shape) * (g - x)
        ).clip(-self.max_velocity, self.max_velocity)
        flock.velocity = np.where(np.abs(x + v) > 1, 0.0, v)
        yield Move(x + v, flock.everyone)


@dataclass(frozen=True, kw_only=True)
class BreedingParticles(Particles, Breeder):
    """PSOGA: after each PSO step, children of the better half replace the worse half."""

    def cost(self, size: int) -> int:
        return size + size // 2

    def parents(self, survivors: int) -> int:
        """How many of the best particles may breed."""
        return survivors

    def moves(self, flock: Flock) -> Iterator[Move]:
        yield from super().moves(flock)
        better, worse = np.array_split(flock.ranking(), 2)
        parents = self.parents(len(better))
        mothers = flock.pick(parents, len(worse))
        fathers = flock.other_than(mothers, parents)
        flock.velocity[worse] = 0
        yield Move(self.breed(flock, better[mothers], better[fathers]), worse, greedy=False)


@dataclass(frozen=True, kw_only=True)
class EliteBreedingParticles(BreedingParticles):
    """PSOEGA: as PSOGA, but only the best three breed."""

    def parents(self, survivors: int) -> int:
        return min(survivors, 3)


@dataclass(frozen=True, kw_only=True)
class QuantumParticles(Rule):
    """WQPSO, the weighted quantum-behaved PSO: Xi, Sun & Xu 2008."""

    def moves(self, flock: Flock) -> Iterator[Move]:
        x, p, g = flock.latest, flock.x, flock.g
        m = np.linspace(1.5, 0.5, flock.size) @ p[flock.ranking()] / flock.size
        beta = 1 - 0.5 * flock.tau
        phi = flock.r(*x.shape)
        # ln(1/r), with 1 - r for r because a draw can be 0 but not 1.
        leap = beta * np.abs(m - x) * -np.log1p(-flock.r(*x.shape))
        yield Move(phi * p + (1 - phi) * g + flock.sign(*x.shape) * leap, flock.everyone)
