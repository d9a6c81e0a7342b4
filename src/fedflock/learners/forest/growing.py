"""Grow all trees at once: each exchange splits the most mixed leaves of every tree, by Gini."""

import math
from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedflock.arrays import Floats, Integers
from fedflock.data.splits import Cells
from fedflock.features.vectors import Vectoriser
from fedflock.learners.census import CountSamples
from fedflock.learners.forest.quantiles import Ask
from fedflock.learners.forest.requests import BINS, COARSENING, MAX_COUNTS, CountBins, offsets
from fedflock.learners.forest.trees import MAX_DEPTH, Trees
from fedflock.records import Record

_LEAVES_AT_ONCE = 16
_SAMPLES_PER_TREE = 3000
_SHARES = (0.1, 0.632)
"""The most is what a bootstrap sample holds."""


class Growth(Record):
    trees: int = Field(ge=1, le=500)
    depth: int = Field(ge=1, le=MAX_DEPTH)
    min_leaf: int = Field(ge=1)
    balance: bool
    seed: int = Field(ge=0)

    @property
    def most_nodes(self) -> int:
        return self.trees * (1 + 2 * self.depth * _LEAVES_AT_ONCE)


class _Splits(NamedTuple):
    """The best for each leaf."""

    gain: Floats
    candidate: Integers
    edge: Integers
    gaps_go_high: Integers
    counts: Floats
    """(leaves, 2, classes), of the two children."""


def grow(ask: Ask, vectoriser: Vectoriser, cells: Cells, edges: Floats, growth: Growth) -> Trees:
    labels = ask(CountSamples(cells=cells))["labels"]
    classes, total = len(labels), max(labels.sum(), 1)
    weights = total / np.maximum(labels, 1) if growth.balance else np.ones(classes)
    share = float(np.clip(_SAMPLES_PER_TREE / total, *_SHARES))
    tried = math.ceil(math.sqrt(len(edges)))
    most_open = max(MAX_COUNTS // 2 // (tried * BINS * classes), 1)
    rng, size, used = np.random.default_rng(growth.seed), growth.most_nodes, growth.trees

    tree, counts = np.arange(size), np.tile(share * labels, (size, 1))
    features, thresholds = np.zeros(size, np.int32), np.zeros(size, np.float32)
    children = np.arange(size, dtype=np.int32).repeat(3).reshape(size, 3)

    def so_far(votes: Floats) -> Trees:
        roots = np.arange(growth.trees, dtype=np.int32)
        return Trees(roots, features[:used], thresholds[:used], children[:used], votes)

    for _ in range(growth.depth):
        leaves = np.flatnonzero(children[:used, 0] == np.arange(used))
        leaves = leaves[counts[leaves].sum(axis=1) >= 2 * growth.min_leaf]
        chosen = _most_mixed(leaves, tree[leaves], counts[leaves] * weights)
        for open_ in np.array_split(chosen, len(chosen) // most_open + 1) if len(chosen) else ():
            candidates = rng.random((len(open_), len(edges))).argsort()[:, :tried].astype(np.int32)
            arrays = {"edges": edges, "open": open_, "candidates": candidates}
            arrays |= so_far(np.zeros((0, classes), np.float32)).pack()
            request = CountBins(
                vectoriser=vectoriser, cells=cells, seed=growth.seed, share=share, arrays=arrays
            )
            best = _best_splits(ask(request)["histogram"], weights, growth.min_leaf)
            split = np.flatnonzero(best.gain > 0)
            nodes, lows = open_[split], used + 2 * np.arange(len(split))
            features[nodes] = candidates[split, best.candidate[split]]
            skipped = offsets(split * tried + best.candidate[split])
            edge = COARSENING * (best.edge[split] + 1) - 1 - skipped
            thresholds[nodes] = edges[features[nodes], edge]
            children[nodes] = np.column_stack([lows, lows + 1, lows + best.gaps_go_high[split]])
            born = slice(used, used := used + 2 * len(split))
            tree[born], counts[born] = (
                tree[nodes].repeat(2),
                best.counts[split].reshape(-1, classes),
            )
    votes = counts[:used] * weights
    votes /= np.maximum(votes.sum(axis=1, keepdims=True), 1e-9) * growth.trees
    return so_far(votes.astype(np.float32))


def _most_mixed(leaves: Integers, tree: Integers, weighted: Floats) -> Integers:
    """A few from each tree, which bounds the size of a reply. The others wait their turn."""
    mass = weighted.sum(axis=1)
    impurity = mass - (weighted**2).sum(axis=1) / mass
    order = np.lexsort([-impurity, tree])
    rank = np.arange(len(order)) - np.searchsorted(tree[order], tree[order])
    return leaves[order[(rank < _LEAVES_AT_ONCE) & (impurity[order] > 1e-6)]]


def _best_splits(histogram: Integers, weights: Floats, min_leaf: int) -> _Splits:
    """`histogram` is (leaves, candidates, bins, classes), and its last bin holds the gaps."""
    by_class = np.moveaxis(histogram, 3, 0).astype(np.float32, order="C")
    known, gaps = by_class[..., :-2].cumsum(axis=3), by_class[..., -1:]
    whole = by_class.sum(axis=3, keepdims=True)
    low = np.stack([known + gaps, known], axis=3) if gaps.any() else known[:, :, :, None]
    high = whole[..., None] - low
    scale = weights.astype(np.float32).reshape(-1, 1, 1, 1, 1)

    def purity(counts: Floats) -> Floats:
        weighted = counts * scale
        return (weighted**2).sum(axis=0) / np.maximum(weighted.sum(axis=0), 1e-9)

    before = purity(whole[..., None])
    gains = purity(low) + purity(high) - before * (1 + 1e-5)  # Above single precision's rounding.
    gains[np.minimum(low.sum(axis=0), high.sum(axis=0)) < min_leaf] = 0
    leaves = np.arange(len(histogram))
    candidate, way, edge = np.unravel_index(
        gains.reshape(len(leaves), -1).argmax(1), gains.shape[1:]
    )
    counts = np.stack([side[:, leaves, candidate, way, edge].T for side in (low, high)], axis=1)
    # Where training saw no gap, a later one follows the majority.
    has_gaps, sizes = gaps[:, leaves, candidate, 0].any(axis=0), counts.sum(axis=2)
    gaps_go_high = np.where(has_gaps, way, sizes[:, 1] > sizes[:, 0])
    return _Splits(gains[leaves, candidate, way, edge], candidate, edge, gaps_go_high, counts)
