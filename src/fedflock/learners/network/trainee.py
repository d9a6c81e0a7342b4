"""An image classifier, as the round loop trains it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedflock.arrays import Arrays, Floats
from fedflock.data.splits import Cells
from fedflock.features.preprocessing import Preprocessing
from fedflock.learners.gradient.trainee import Course, Validation
from fedflock.learners.network.models import Architecture
from fedflock.learners.network.requests import MeasureStatistics, Score, Train
from fedflock.learners.network.start import starting_weights
from fedflock.metrics.tally import accuracy, calibrate
from fedflock.records import unless_auto
from fedflock.settings import Settings

_SAMPLES_FOR_STATISTICS = 1536


@dataclass(frozen=True)
class NetworkTrainee:
    preprocessing: Preprocessing
    mirror: tuple[int, ...] | None
    label_counts: Floats
    course: Course
    settings: Settings

    @property
    def architecture(self) -> Architecture:
        network, (size, _, channels) = self.settings.network, self.preprocessing.shape
        return Architecture(
            model=network.model,
            width=unless_auto(network.width, 32),
            dense=network.dense,
            size=size,
            channels=channels,
            classes=len(self.label_counts),
        )

    def first_weights(self) -> Floats:
        pretrained = self.settings.network.pretrained
        return starting_weights(self.course.job, self.architecture, pretrained)

    def request(self, weights: Floats, steps: dict[str, Any]) -> Train:
        network, counts = self.settings.network, self.label_counts
        class_weights = np.maximum(counts, 1) ** -network.balance
        class_weights *= counts.sum() / (class_weights @ counts)
        return Train(
            **self._fields(**steps),
            augment=network.augment,
            turn_only=network.turn_only,
            label_smoothing=network.label_smoothing,
            arrays={"weights": weights, "class_weights": class_weights.astype(np.float32)},
        )

    def validate(self, weights: Floats, seed: tuple[int, ...]) -> Validation:
        course, fields = self.course, self._fields(mirror=None)
        federation = course.job.federation
        sites = 1 if course.site is None else len(federation.names)
        measure = MeasureStatistics(
            **fields,
            cells=course.training,
            seed=seed,
            share=min(_SAMPLES_FOR_STATISTICS * sites / course.samples, 1),
            arrays={"weights": weights},
        )
        measured = federation.total(measure, None if course.site is None else [course.site])
        statistics = measured["statistics"] / max(measured["samples"], 1)
        model = {"weights": weights, "statistics": statistics}
        scores = federation.total(Score(**fields, cells=course.validation, arrays=model))
        if not np.isfinite(scores["log_losses"]).all():
            return Validation(model, math.inf, 0)
        return Validation(model, calibrate(scores)[1], accuracy(scores))

    def score(self, model: Arrays, cells: Cells, temperature: float = 1.0) -> Score:
        """Exactly as the exported model computes."""
        fields = self._fields(precision="float32")
        return Score(**fields, cells=cells, temperature=temperature, arrays=model)

    def _fields(self, **changes: Any) -> dict[str, Any]:
        return {
            "architecture": self.architecture,
            "preprocessing": self.preprocessing,
            "precision": self.settings.network.precision,
            "mirror": self.mirror,
        } | changes
