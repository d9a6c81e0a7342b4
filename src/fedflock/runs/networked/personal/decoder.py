"""Adapt a detector or a segmenter by fine-tuning its decoder briefly."""

import onnx

from fedflock.data.splits import Cells
from fedflock.learners.scenes.export import TrainedDecoder
from fedflock.learners.scenes.requests import ScoreDecoder, TrainDecoder
from fedflock.learners.site import ImageSite
from fedflock.runs.networked.personal.tuning import brief_steps

STRENGTHS = (3e-4, 1e-3)
"""AdamW's starting rates."""

_BATCH_SIZE = 4


def adapt(score: ScoreDecoder, cells: Cells, site: ImageSite, strength: float) -> ScoreDecoder:
    samples = len(site.rows_in(cells))
    update = TrainDecoder(
        **brief_steps(cells, samples, _BATCH_SIZE, strength),
        architecture=score.architecture,
        source=score.source,
        views=score.views,
        views_used=score.views.count,
        precision="auto",
        arrays=score.arrays,
    ).answer(site)["update"]
    weights = score.arrays["weights"] + update / samples
    return score.model_copy(update={"arrays": {"weights": weights}})


def export(score: ScoreDecoder) -> onnx.ModelProto:
    return TrainedDecoder(score.source, score.architecture, score.arrays).export()
