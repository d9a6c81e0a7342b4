"""A forest as flat arrays, so that it travels like any other model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedflock.arrays import Arrays, Floats, Integers

MAX_DEPTH = 16
SMOOTHING = 0.01
"""Added to every probability before its logarithm: no forest is ever certain."""

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Trees:
    """Apart from `roots`, each array has an entry for every node of every tree."""

    roots: Integers
    features: Integers
    thresholds: Floats
    """A value goes to the second child if it is greater."""
    children: Integers
    """Three: for low values, for high ones and for gaps. A leaf is its own child."""
    votes: Floats
    """A leaf's class probabilities, times its tree's share of the forest."""

    @classmethod
    def unpack(cls, arrays: Arrays, prefix: object = "") -> Self:
        return cls(*(arrays[f"{prefix}/{name}"] for name in cls.__dataclass_fields__))

    def pack(self, prefix: object = "") -> Arrays:
        return {f"{prefix}/{name}": values for name, values in vars(self).items()}

    def descend(self, vectors: Floats, rows: Integers, nodes: Integers) -> Integers:
        """The leaf that each of `rows` reaches from the node beside it in `nodes`."""
        starts, flat, children = rows * vectors.shape[1], vectors.ravel(), self.children.ravel()
        for _ in range(MAX_DEPTH):
            values = flat.take(starts + self.features.take(nodes))
            ways = (values > self.thresholds.take(nodes)) + 2 * np.isnan(values).view(np.int8)
            nodes, before = children.take(3 * nodes + ways), nodes
            if np.array_equal(nodes, before):
                break
        return nodes

    def probabilities(self, vectors: Floats) -> Floats:
        result = np.empty((len(vectors), self.votes.shape[1]))
        for start in range(0, len(vectors), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(vectors)))
            leaves = self.descend(vectors, *np.meshgrid(rows, self.roots))
            result[rows] = self.votes[leaves].sum(axis=0)
        return result

    def logits(self, vectors: Floats, temperature: float) -> Floats:
        return np.log(self.probabilities(vectors) + SMOOTHING) / temperature


def pool(forests: Sequence[Trees], weights: Sequence[float]) -> Trees:
    """One forest that answers with the weighted mean of these."""
    starts = np.cumsum([0, *(len(trees.features) for trees in forests)])
    placed = list(zip(forests, starts, np.divide(weights, sum(weights)), strict=False))
    return Trees(
        np.concatenate([trees.roots + start for trees, start, _ in placed]),
        np.concatenate([trees.features for trees in forests]),
        np.concatenate([trees.thresholds for trees in forests]),
        np.concatenate([trees.children + start for trees, start, _ in placed]),
        np.concatenate([trees.votes * share for trees, _, share in placed]).astype(np.float32),
    )
