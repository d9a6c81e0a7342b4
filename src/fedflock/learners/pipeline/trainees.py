"""SegNet and the head, as the round loop trains them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedflock.arrays import Arrays, Floats
from fedflock.data.splits import Cells
from fedflock.features.pretrained import seeded
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.gradient.trainee import Course, Validation
from fedflock.learners.mirroring import may_mirror_scenes
from fedflock.learners.pipeline.head_requests import ScoreHead, TrainHead
from fedflock.learners.pipeline.networks import HeadShape, SegNetShape
from fedflock.learners.pipeline.segnet_requests import MeasureSegNet, ScoreSegNet, TrainSegNet
from fedflock.metrics.pixels import mean_iou
from fedflock.metrics.tally import accuracy, calibrate
from fedflock.settings import Settings

_IMAGES_FOR_STATISTICS = 256


@dataclass(frozen=True)
class SegNetTrainee:
    architecture: SegNetShape
    fields: dict[str, Any]
    """What all its requests share."""
    start: Floats
    course: Course
    settings: Settings

    def first_weights(self) -> Floats:
        return self.start

    def request(self, weights: Floats, steps: dict[str, Any]) -> TrainSegNet:
        network, labels = self.settings.network, self.course.job.overview.labels
        return TrainSegNet(
            **self._fields(**steps),
            augment=network.augment,
            mirror=may_mirror_scenes(labels, network.mirror),
            arrays={"weights": weights},
        )

    def validate(self, weights: Floats, seed: tuple[int, ...]) -> Validation:
        course, federation = self.course, self.course.job.federation
        measure = MeasureSegNet(
            **self._fields(cells=course.training),
            seed=seed,
            share=min(_IMAGES_FOR_STATISTICS / course.samples, 1),
            arrays={"weights": weights},
        )
        measured = federation.total(measure)
        statistics = measured["statistics"] / max(measured["samples"], 1)
        model = {"weights": weights, "statistics": statistics}
        total = federation.total(self.score(model, course.validation))
        return Validation(model, float(total["loss"] / max(total["samples"], 1)), mean_iou(total))

    def score(self, model: Arrays, cells: Cells) -> ScoreSegNet:
        return ScoreSegNet(**self._fields(cells=cells), arrays=model)

    def _fields(self, **changes: Any) -> dict[str, Any]:
        own = {"architecture": self.architecture, "precision": self.settings.network.precision}
        return self.fields | own | changes


@dataclass(frozen=True)
class HeadTrainee:
    architecture: HeadShape
    fields: dict[str, Any]
    arrays: Arrays
    """The finished SegNet's, and the features' `moments`."""
    course: Course
    settings: Settings

    def first_weights(self) -> Floats:
        with seeded(self.settings.seed):
            return Replica(self.architecture.build()).flat_weights()

    def request(self, weights: Floats, steps: dict[str, Any]) -> TrainHead:
        pipeline = self.settings.pipeline
        return TrainHead(
            **self.asking({"weights": weights}, **steps),
            **pipeline.model_dump(include={"discount", "exploration", "replay"}),
            kind="softmax" if pipeline.head == "softmax" else "dqn",
        )

    def validate(self, weights: Floats, seed: tuple[int, ...]) -> Validation:
        model = {"weights": weights}
        total = self.course.job.federation.total(self.score(model, self.course.validation))
        scores = {name.removeprefix("regions/"): value for name, value in total.items()}
        if not np.isfinite(scores["log_losses"]).all():
            return Validation(model, math.inf, 0)
        temperature, loss = calibrate(scores)
        return Validation(model | {"temperature": np.array(temperature)}, loss, accuracy(scores))

    def score(self, model: Arrays, cells: Cells) -> ScoreHead:
        return ScoreHead(**self.asking(model, cells=cells))

    def asking(self, arrays: Arrays, **fields: Any) -> dict[str, Any]:
        """The fields of a request about the head."""
        own = {"architecture": self.architecture, "precision": "float32"}
        return self.fields | own | {"arrays": self.arrays | arrays} | fields
