"""Genetic algorithms: Holland 1975, with ranking (Baker 1985) and elitism (De Jong 1975)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflock.search.swarms.flock import Floats, Flock, Members, Move
from fedflock.search.swarms.rule import Rule


@dataclass(frozen=True, kw_only=True)
class Breeder(Rule):
    """A rule that makes children by uniform crossover and mutation."""

    crossover: float = 0.9
    mutation: float = 0.1

    fractions = ("crossover", "mutation")

    def breed(self, flock: Flock, mothers: Members, fathers: Members) -> Floats:
        mother, father = flock.x[mothers], flock.x[fathers]
        count, genes = mother.shape
        from_father = (flock.r(count, 1) < self.crossover) & (flock.r(count, genes) < 0.5)
        child = np.where(from_father, father, mother)
        child = np.where(flock.r(count, genes) < self.mutation, flock.u(count, genes), child)
        # A copy of a parent would waste an evaluation.
        copies = np.flatnonzero((child == mother).all(axis=1) | (child == father).all(axis=1))
        child[copies, flock.pick(genes, len(copies))] = flock.u(len(copies))
        return child


@dataclass(frozen=True, kw_only=True)
class Genetic(Breeder):
    """Children replace the whole population."""

    def moves(self, flock: Flock) -> Iterator[Move]:
        worst_first = flock.ranking()[::-1]
        count, size = self.cost(flock.size), flock.size
        # p = 2 rank / (N (N + 1)); each parent is the better of two draws from p.
        cumulative = np.cumsum(np.arange(1, size + 1)) / (size * (size + 1) / 2)
        ranks = np.searchsorted(cumulative, flock.r(2, count, 2)).max(axis=2)
        mothers, fathers = worst_first[ranks]
        yield Move(self.breed(flock, mothers, fathers), worst_first[:count], greedy=False)


@dataclass(frozen=True, kw_only=True)
class ElitistGenetic(Genetic):
    """Children replace all but the best two."""

    def cost(self, size: int) -> int:
        return size - 2
