"""Adapt linear heads by mixing in the site's own, so that a prediction costs no more."""

import numpy as np
import onnx

from fedflock.arrays import Floats
from fedflock.data.splits import Cells
from fedflock.learners.head import ridge
from fedflock.learners.head.export import export_heads
from fedflock.learners.head.model import Heads
from fedflock.learners.head.requests import ScoreHeads, pack_heads
from fedflock.learners.head.views import views
from fedflock.learners.site import ImageSite

STRENGTHS = (0.3, 0.6, 1.0)
"""The share of the site's own heads."""

_PENALTY = 0.3


def adapt(score: ScoreHeads, cells: Cells, site: ImageSite, strength: float) -> ScoreHeads:
    rows, heads = site.rows_in(cells), []
    for tap, shared in zip(score.taps, _heads(score), strict=True):
        seen = views(tap, score.mirror, site.classes)
        features = np.concatenate([score.features(site, view)[rows] for view in seen])
        labels = np.concatenate([view.labels[site.labels[rows]] for view in seen])
        own = ridge.solve_locally(features, labels, site.classes, _PENALTY)
        # A head predicts a label less its share, and the site's own mix of labels should count.
        own[-1] += np.bincount(labels, minlength=site.classes) / len(labels) - 1 / site.classes
        heads.append((1 - strength) * shared + strength * own)
    arrays = score.arrays | pack_heads(dict.fromkeys(score.cells, heads))
    return score.model_copy(update={"arrays": arrays})


def export(score: ScoreHeads) -> onnx.ModelProto:
    blend = score.arrays["weights"], score.arrays["discriminant"]
    model = Heads(score.preprocessing, score.mirror, score.taps, _heads(score), *blend)
    return export_heads(score.preprocessing, *model.unfolded())


def _heads(score: ScoreHeads) -> list[Floats]:
    return [score.arrays[f"{score.cells[0]}/{place}"] for place in range(len(score.taps))]
