"""What a site computes for the linear heads. None of it needs torch."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fedflock.arrays import Arrays, Floats, Integers
from fedflock.data.splits import Cells
from fedflock.features.backbones import Tap, load_backbone
from fedflock.features.preprocessing import Preprocessing
from fedflock.federation.seam import Request, add_up
from fedflock.learners.head import blend, ridge
from fedflock.learners.site import ImageSite


class _HeadRequest(Request):
    preprocessing: Preprocessing
    taps: tuple[Tap, ...] = Field(min_length=1)
    cells: Cells

    def features(self, site: ImageSite, tap: Tap) -> Floats:
        layer = load_backbone(tap.source.backbone, self.preprocessing.size).layers[tap.layer]
        return site.store.features(self.preprocessing, tap.source)[:, layer]

    def scores(self, site: ImageSite, rows: Integers, heads: list[Floats]) -> Floats:
        """(samples, heads, classes)"""
        pairs = zip(heads, self.taps, strict=True)
        return np.stack([ridge.predict(w, self.features(site, tap)[rows]) for w, tap in pairs], 1)

    def heads(self, name: object) -> list[Floats]:
        return [self.arrays[f"{name}/{place}"] for place in range(len(self.taps))]


def pack_heads(name: object, heads: list[Floats]) -> Arrays:
    return {f"{name}/{place}": weights for place, weights in enumerate(heads)}


class SumFeatures(_HeadRequest):
    """The sums from which the coordinator solves and validates a head on the first tap."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        features = self.features(site, self.taps[0])
        return ridge.sums(features, site.rows_in(self.cells), site.labels, site.classes)


class SumScores(_HeadRequest):
    """The sums for a blend. Each cell is scored by its own heads, which were solved without it."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        by_cell = ((cell, site.rows_in((cell,))) for cell in self.cells)
        return add_up(
            blend.sums(self.scores(site, rows, self.heads(cell)), site.labels[rows])
            for cell, rows in by_cell
        )


class ScoreHeads(_HeadRequest):
    """A tally. Each cell has its own heads, whose scores add up to logits."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows = [site.rows_in((cell,)) for cell in self.cells]
        scores = [
            self.scores(site, part, self.heads(cell))
            for cell, part in zip(self.cells, rows, strict=True)
        ]
        return site.tally(
            np.concatenate(rows), np.concatenate(scores).sum(axis=1), self.preprocessing
        )


class ScoreOwnHeads(_HeadRequest):
    """A tally of heads that the site solves from its own `training` cells, and never sends."""

    training: Cells
    penalty: float = Field(gt=0)

    def answer(self, site: ImageSite) -> Arrays:
        own, rows = site.rows_in(self.training), site.rows_in(self.cells)
        own = own if len(rows) else own[:0]
        heads = [
            ridge.solve_locally(
                self.features(site, tap)[own], site.labels[own], site.classes, self.penalty
            )
            for tap in self.taps
        ]
        blended = np.einsum("nhc,h->nc", self.scores(site, rows, heads), self.arrays["weights"])
        logits = ridge.predict(self.arrays["discriminant"], blended)
        logits[:, ~np.isin(np.arange(site.classes), site.labels[own])] -= 1000
        return site.tally(rows, logits, self.preprocessing)
