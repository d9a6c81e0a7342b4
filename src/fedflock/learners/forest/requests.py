"""What a site computes for a shared forest: nothing but counts."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fedflock.arrays import Arrays, Integers
from fedflock.data.splits import Cells
from fedflock.features.vectors import Vectoriser
from fedflock.federation.seam import Request
from fedflock.learners.forest.trees import Trees
from fedflock.learners.site import VectorSite

EDGES = 32
COARSENING = 4
"""Each leaf and candidate tries every fourth edge, from an offset of its own: replies shrink."""
BINS = EDGES // COARSENING + 2
"""The last holds the gaps."""
MAX_COUNTS = 2**23
_ROWS_AT_ONCE = 8192


def offsets(lanes: Integers) -> Integers:
    """Lanes number the pairs of an open leaf and a candidate."""
    return lanes % COARSENING


class ForestRequest(Request):
    vectoriser: Vectoriser
    cells: Cells


class CountValues(ForestRequest):
    """For each feature, how many values are at most each of its `edges`."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: VectorSite) -> Arrays:
        vectors = site.store.vectors(self.vectoriser)[site.rows_in(self.cells)]
        pairs = zip(np.sort(vectors.T), self.arrays["edges"], strict=True)
        return {"below": np.array([np.searchsorted(*pair, side="right") for pair in pairs])}


class CountBins(ForestRequest):
    """Label counts at each `open` leaf, by bin of each of its `candidates` among the features.

    Carries the trees so far, and the bins' `edges`. Each tree sees its own `share` of the samples,
    drawn by their content, so the total is the same however sites divide them.
    """

    seed: int = Field(ge=0)
    share: float = Field(gt=0, le=1)
    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: VectorSite) -> Arrays:
        trees, edges = Trees.unpack(self.arrays), self.arrays["edges"]
        candidates = self.arrays["candidates"]
        shape = (*candidates.shape, BINS, site.classes)
        if (size := int(np.prod(shape, dtype=float))) > MAX_COUNTS:
            raise ValueError("The histogram asked for is too large.")
        vectors, bins = site.store.vectors(self.vectoriser), site.store.bins(self.vectoriser, edges)
        slots = np.full(len(trees.features), -1)
        slots[self.arrays["open"]] = np.arange(len(candidates))
        salts = np.random.default_rng(self.seed).integers(2**64, size=len(trees.roots), dtype="u8")
        own, histogram = site.rows_in(self.cells), np.zeros(size, np.int64)
        for start in range(0, len(own), _ROWS_AT_ONCE):
            rows = own[start : start + _ROWS_AT_ONCE]
            draws = site.store.keys[rows, None] * (salts | np.uint64(1))
            places, tree = np.nonzero(draws <= np.uint64(self.share * (2**64 - 2048)))
            slot = slots[trees.descend(vectors, rows[places], trees.roots[tree])]
            rows, slot = rows[places[slot >= 0], None], slot[slot >= 0]
            lanes = slot[:, None] * shape[1] + np.arange(shape[1])
            found = bins.ravel().take(rows * bins.shape[1] + candidates[slot])
            found = np.where(found > EDGES, BINS - 1, (found + offsets(lanes)) // COARSENING)
            index = (lanes * BINS + found) * site.classes + site.labels[rows]
            np.add.at(histogram, index.ravel(), 1)
        return {"histogram": histogram.reshape(shape)}


class ScoreTrees(ForestRequest):
    """A tally. Carries a forest for each cell."""

    temperature: float = Field(1.0, gt=0)
    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: VectorSite) -> Arrays:
        vectors = site.store.vectors(self.vectoriser)
        rows = {cell: site.rows_in((cell,)) for cell in self.cells}
        logits = [
            Trees.unpack(self.arrays, cell).logits(vectors[rows[cell]], self.temperature)
            for cell in rows
        ]
        return site.score(np.concatenate(list(rows.values())), np.concatenate(logits))
