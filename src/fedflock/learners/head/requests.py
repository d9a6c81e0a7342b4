"""What a site computes for the linear heads. None of it needs torch."""

from functools import partial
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
        source, size = view.tap.source, self.preprocessing.size
        # Kept, as thousands of small sites would each look for it on the disk.
        backbone = site.store.keep((source, size), partial(load_backbone, source.backbone, size))
        return site.store.features(self.preprocessing, source)[:, backbone.layers[view.tap.layer]]

    def sums(self, site: ImageSite, rows: Integers, tap: Tap) -> Arrays:
        return add_up(
            ridge.sums(self.features(site, view), rows, view.labels[site.labels], site.classes)
            for view in views(tap, self.mirror, site.classes)
        )

    def scores(self, site: ImageSite, rows: Integers, heads: list[Floats]) -> Floats:
        """(samples, heads, classes), each the mean over the views."""

        def score(tap: Tap, head: Floats) -> Floats:
            seen = views(tap, self.mirror, site.classes)
            pairs = [(head[:, view.labels], self.features(site, view)) for view in seen]
            return np.concatenate(
                [
                    np.mean([ridge.predict(own, features[part]) for own, features in pairs], axis=0)
                    for part in ridge.in_parts(rows)
                ]
            )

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
        return self.sums(site, site.rows_in(self.cells), self.taps[0])


class SumScores(_HeadRequest):
    """The sums for a blend. Carries each cell's heads."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows, scores = self.held_out_scores(site)
        parts = zip(ridge.in_parts(scores), ridge.in_parts(site.labels[rows]), strict=True)
        return add_up(blend.sums(*part) for part in parts)


class SumSlopes(_HeadRequest):
    """The sums for a Newton step. Also carries a blend's `weights` and `discriminant`."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows, scores = self.held_out_scores(site)
        parts = zip(ridge.in_parts(scores), ridge.in_parts(site.labels[rows]), strict=True)
        mixing = self.arrays["discriminant"]
        return add_up(blend.slopes(self.blended(some), labels, mixing) for some, labels in parts)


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
        seen = views(self.taps[0], self.mirror, site.classes)
        labels = np.concatenate([view.labels[site.labels[own]] for view in seen])
        heads = [self._own_head(site, own, labels, tap) for tap in self.taps]
        blended = self.blended(self.scores(site, rows, heads))
        logits = ridge.predict(self.arrays["discriminant"], blended)
        logits[:, ~np.isin(np.arange(site.classes), labels)] -= 1000
        return site.tally(rows, logits, self.preprocessing)

    def _own_head(self, site: ImageSite, rows: Integers, labels: Integers, tap: Tap) -> Floats:
        seen = [self.features(site, view) for view in views(tap, self.mirror, site.classes)]
        width = seen[0].shape[1]
        if not len(rows):
            return np.zeros((width + 1, site.classes), np.float32)
        if len(labels) >= width:
            return ridge.solve(self.sums(site, rows, tap), self.penalty)
        features = np.concatenate([each[rows] for each in seen])
        return ridge.solve_locally(features, labels, site.classes, self.penalty)
