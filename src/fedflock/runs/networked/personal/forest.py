"""Adapt a forest by pooling it with one that the site grows."""

import onnx

from fedflock.data.splits import Cells
from fedflock.learners.forest.export import export_trees
from fedflock.learners.forest.growing import Growth
from fedflock.learners.forest.own import GrowOwnTrees
from fedflock.learners.forest.requests import ScoreTrees
from fedflock.learners.forest.trees import Trees, pool
from fedflock.learners.site import VectorSite

STRENGTHS = (0.4, 0.8)
"""The share of the site's own trees in the vote."""

_GROWTH = Growth(trees=32, depth=10, min_leaf=8, balance=False, seed=0)


def adapt(score: ScoreTrees, cells: Cells, site: VectorSite, strength: float) -> ScoreTrees:
    own = GrowOwnTrees(vectoriser=score.vectoriser, cells=cells, growth=_GROWTH).forest(site, cells)
    both = pool([Trees.unpack(score.arrays, score.cells[0]), own], [1 - strength, strength])
    arrays = {name: values for cell in score.cells for name, values in both.pack(cell).items()}
    return score.model_copy(update={"arrays": arrays})


def export(score: ScoreTrees) -> onnx.ModelProto:
    trees = Trees.unpack(score.arrays, score.cells[0])
    return export_trees(trees, score.vectoriser.width, score.temperature)
