"""Fick's Law Algorithm (Hashim et al. 2023), and Fed-HOER's simpler rule of that name."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflock.search.swarms.flock import EPSILON, Floats, Flock, Members, Move
from fedflock.search.swarms.rule import Rule


@dataclass(frozen=True, kw_only=True)
class FicksLaw(Rule):
    """Two halves diffuse into each other, reach equilibrium, then a steady state."""

    diffusivity: float = 0.01

    def moves(self, flock: Flock) -> Iterator[Move]:
        transfer = math.sqrt(math.sinh(flock.tau))
        if transfer < 0.9:
            points = self._diffuse(flock, transfer)
        else:
            points = np.concatenate([self._rest(flock, half, transfer) for half in flock.halves()])
        yield Move(points, flock.everyone)

    def _flux(self, gradient: Floats, target: Floats, x: Floats) -> Floats:
        """J = -D dC / |target - x|."""
        distance: Floats = np.linalg.norm(target - x, axis=1, keepdims=True)
        return -self.diffusivity * gradient / (distance + EPSILON)

    def _diffuse(self, flock: Flock, transfer: float) -> Floats:
        k = math.exp(-2 * (2 * transfer - flock.r()))
        first, second = flock.halves()
        donor, taker = (first, second) if 2 * transfer - flock.r() < flock.r() else (second, first)
        donor_best, taker_best = flock.x[flock.best_of(donor)], flock.x[flock.best_of(taker)]
        leaving, staying = np.split(donor, [round(len(donor) * (0.1 + 0.1 * float(flock.r())))])
        points = np.empty_like(flock.x)

        x = flock.x[leaving]
        flux = self._flux(flock.x[taker].mean(axis=0) - flock.x[donor].mean(axis=0), taker_best, x)
        step = flock.sign(len(x), 1) * k * flock.r(*x.shape)
        points[leaving] = taker_best + step * (flux * taker_best - x)

        x = flock.x[staying]
        fate = flock.r(*x.shape)
        shaken = np.where(fate < 0.9, x + k * flock.u(*x.shape), x)
        points[staying] = np.where(fate < 0.8, donor_best, shaken)

        points[taker] = taker_best + k * flock.u(len(taker), flock.dimensions)
        return points

    def _rest(self, flock: Flock, half: Members, transfer: float) -> Floats:
        """z (1 ± r exp(-J/F) E(z, x)), about the half's best and at last about g."""
        x = flock.x[half]
        if transfer <= 1:
            best = flock.best_of(half)
            z, z_f, y = flock.x[best], flock.f[best], flock.x[best]
        else:
            z, z_f, y = flock.g, flock.g_f, flock.x.mean(axis=0)
        flux = self._flux(y - x.mean(axis=0), z, x)
        reach = np.exp((-flux / transfer).clip(-50, 50)) * flock.ability(z_f, flock.f[half, None])
        return np.asarray(z * (1 + flock.sign(len(x), 1) * flock.r(*x.shape) * reach))


@dataclass(frozen=True, kw_only=True)
class HoerFick(Rule):
    """Fed-HOER eq. 7: x + D grad C. No gradient exists, so g - x and fading noise stand in."""

    diffusivity: float = 0.5
    noise: float = 0.2

    def start(self, known: Floats, size: int, rng: np.random.Generator) -> tuple[int, Floats]:
        if not len(known):
            return super().start(known, size, rng)
        return 1, known[0] + self.noise * rng.standard_normal((size - 1, known.shape[1]))

    def moves(self, flock: Flock) -> Iterator[Move]:
        x = flock.x
        noise = self.noise * flock.remaining * flock.n(*x.shape)
        yield Move(x + self.diffusivity * (flock.g - x) + noise, flock.everyone)
