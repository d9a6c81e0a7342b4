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
from fedflock.learners.head.views import Mirror, View, views
from fedflock.learners.site import ImageSite


class _HeadRequest(Request):
    preprocessing: Preprocessing
    taps: tuple[Tap, ...] = Field(min_length=1)
    cells: Cells
    mirror: Mirror = None

    def features(self, site: ImageSite, view: View) -> Floats:
        source, layer = view.tap.source, view.tap.layer
        columns = load_backbone(source.backbone, self.preprocessing.size).layers[layer]
        return site.store.features(self.preprocessing, source)[:, columns]

    def scores(self, site: ImageSite, rows: Integers, heads: list[Floats]) -> Floats:
        """(samples, heads, classes), each the mean over the views."""

        def score(tap: Tap, head: Floats) -> Floats:
            seen = views(tap, self.mirror, site.classes)
            each = [ridge.predict(head[:, v.labels], self.features(site, v)[rows]) for v in seen]
            return np.mean(each, axis=0)

        return np.stack([score(*pair) for pair in zip(self.taps, heads, strict=True)], axis=1)

    def held_out_scores(self, site: ImageSite) -> tuple[Integers, Floats]:
        """Rows and their scores. Each cell has its own heads, which were solved without it."""
        rows, scores = [], []
        for cell in self.cells:
            heads = [self.arrays[f"{cell}/{place}"] for place in range(len(self.taps))]
            rows.append(site.rows_in((cell,)))
            scores.append(self.scores(site, rows[-1], heads))
        return np.concatenate(rows), np.concatenate(scores)

    def blended(self, scores: Floats) -> Floats:
        return np.einsum("nhc,h->nc", scores, self.arrays["weights"])


def pack_heads(heads: dict[int, list[Floats]]) -> Arrays:
    return {f"{cell}/{place}": head for cell in heads for place, head in enumerate(heads[cell])}


class SumFeatures(_HeadRequest):
    """The sums from which the coordinator solves and validates a head on the first tap."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows = site.rows_in(self.cells)
        return add_up(
            ridge.sums(self.features(site, view), rows, view.labels[site.labels], site.classes)
            for view in views(self.taps[0], self.mirror, site.classes)
        )


class SumScores(_HeadRequest):
    """The sums for a blend. Carries each cell's heads."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows, scores = self.held_out_scores(site)
        return blend.sums(scores, site.labels[rows])


class SumSlopes(_HeadRequest):
    """The sums for a Newton step. Also carries a blend's `weights` and `discriminant`."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows, scores = self.held_out_scores(site)
        return blend.slopes(self.blended(scores), site.labels[rows], self.arrays["discriminant"])


class ScoreHeads(_HeadRequest):
    """A tally. Carries each cell's heads, and a blend's `weights` and `discriminant`."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows, scores = self.held_out_scores(site)
        logits = ridge.predict(self.arrays["discriminant"], self.blended(scores))
        return site.tally(rows, logits, self.preprocessing)


class ScoreOwnHeads(_HeadRequest):
    """A tally of heads that the site solves from its own `training` cells, and never sends."""

    training: Cells
    penalty: float = Field(gt=0)

    def answer(self, site: ImageSite) -> Arrays:
        own, rows = site.rows_in(self.training), site.rows_in(self.cells)
        own = own if len(rows) else own[:0]
        heads = []
        for tap in self.taps:
            seen = views(tap, self.mirror, site.classes)
            features = np.concatenate([self.features(site, view)[own] for view in seen])
            labels = np.concatenate([view.labels[site.labels[own]] for view in seen])
            heads.append(ridge.solve_locally(features, labels, site.classes, self.penalty))
        blended = self.blended(self.scores(site, rows, heads))
        logits = ridge.predict(self.arrays["discriminant"], blended)
        logits[:, ~np.isin(np.arange(site.classes), labels)] -= 1000
        return site.tally(rows, logits, self.preprocessing)
