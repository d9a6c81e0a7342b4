"""Forests that one site grows from its own samples."""

import numpy as np
from pydantic import Field

from fedflock.arrays import Arrays
from fedflock.data.splits import Cells
from fedflock.federation.seam import Request
from fedflock.learners.forest.growing import Growth, grow
from fedflock.learners.forest.quantiles import edges_of, measure
from fedflock.learners.forest.requests import ForestRequest
from fedflock.learners.forest.trees import Trees
from fedflock.learners.site import VectorSite


class _OwnForest(ForestRequest):
    growth: Growth

    def forest(self, site: VectorSite, cells: Cells) -> Trees:
        def ask(request: Request) -> Arrays:
            return request.answer(site)

        edges = edges_of([measure(ask, self.vectoriser, cells)])
        return grow(ask, self.vectoriser, cells, edges, self.growth)


class GrowOwnTrees(_OwnForest):
    """FedMultiEmo's way: the site's trees, thresholds and all. Padded to one size for all sites."""

    def answer(self, site: VectorSite) -> Arrays:
        trees = self.forest(site, self.cells)
        spare = self.growth.most_nodes - len(trees.features)
        padded = {
            name: np.pad(values, [(0, spare), *[(0, 0)] * (values.ndim - 1)])
            for name, values in trees.pack().items()
        } | {"/roots": trees.roots}
        counts = {"nodes": len(trees.features), "samples": len(site.rows_in(self.cells))}
        return padded | {name: np.array(count) for name, count in counts.items()}


def unpadded(reply: Arrays, growth: Growth) -> Trees | None:
    """The forest in a reply to `GrowOwnTrees`, or None if it is not one."""
    nodes, padded = int(reply["nodes"]), Trees.unpack(reply)
    trees = Trees(
        np.arange(growth.trees, dtype=np.int32),
        padded.features[:nodes],
        padded.thresholds[:nodes],
        padded.children[:nodes],
        padded.votes[:nodes].clip(0, 1 / growth.trees),
    )
    later = trees.children - np.arange(len(trees.children))[:, None]
    is_sound = growth.trees <= nodes and (later >= 0).all() and (trees.children < nodes).all()
    return trees if is_sound else None


class ScoreOwnTrees(_OwnForest):
    """A tally of a forest that the site grows from its own `training` cells, and never sends."""

    training: Cells
    temperature: float = Field(gt=0)

    def answer(self, site: VectorSite) -> Arrays:
        rows = site.rows_in(self.cells)
        vectors = site.store.vectors(self.vectoriser)[rows]
        return site.score(rows, self.forest(site, self.training).logits(vectors, self.temperature))
