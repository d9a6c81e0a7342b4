"""A decoder, as the round loop trains it."""

from dataclasses import dataclass
from typing import Any, cast

from fedflock.arrays import Arrays, Floats
from fedflock.data.splits import Cells
from fedflock.features.pyramids import PyramidSource, load_pyramid
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.gradient.start import take_over
from fedflock.learners.gradient.trainee import Course, Validation
from fedflock.learners.scenes.decoder import DecoderShape, SceneTask
from fedflock.learners.scenes.requests import ScoreDecoder, TrainDecoder
from fedflock.learners.scenes.views import Views
from fedflock.metrics.objects import mean_precision
from fedflock.metrics.pixels import mean_iou
from fedflock.records import unless_auto
from fedflock.settings import Settings

_EPOCHS_PER_VIEW = 5
"""Views come into use one by one, so that a short run does not spend its time making them."""


@dataclass(frozen=True)
class DecoderTrainee:
    source: PyramidSource
    views: Views
    course: Course
    settings: Settings

    @property
    def architecture(self) -> DecoderShape:
        data = self.course.job.overview
        return DecoderShape(
            task=cast(SceneTask, data.task),
            maps=load_pyramid(self.source).shapes,
            width=unless_auto(self.settings.network.width, 64),
            classes=len(data.labels),
        )

    def first_weights(self) -> Floats:
        job = self.course.job
        model = self.architecture.build(job.settings.seed)
        if job.start:
            take_over(model, job.start, job.overview.labels)
        return Replica(model).flat_weights()

    def request(self, weights: Floats, steps: dict[str, Any]) -> TrainDecoder:
        _, past_rounds = steps["seed"]
        used = min(2 + int(past_rounds * steps["epochs"] / _EPOCHS_PER_VIEW), self.views.count)
        return TrainDecoder(**self._fields(), **steps, views_used=used, arrays={"weights": weights})

    def validate(self, weights: Floats, seed: tuple[int, ...]) -> Validation:
        model = {"weights": weights}
        quicker = {"precision": self.settings.network.precision, "at_frame_size": True}
        request = self.score(model, self.course.validation).model_copy(update=quicker)
        total = self.course.job.federation.total(request)
        loss = float(total["loss"] / max(total["samples"], 1))
        if self.architecture.task == "masks":
            return Validation(model, loss, mean_iou(total))
        # mAP@0.5 alone stops telling models apart well before their boxes stop improving.
        loose, strict = mean_precision(total)
        return Validation(model, loss, loose, error=1 - (loose + strict) / 2)

    def score(self, model: Arrays, cells: Cells) -> ScoreDecoder:
        return ScoreDecoder(**self._fields(), precision="float32", cells=cells, arrays=model)

    def _fields(self) -> dict[str, Any]:
        return {"architecture": self.architecture, "source": self.source, "views": self.views}
