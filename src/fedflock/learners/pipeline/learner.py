"""Train the stages in turn: SegNet, its refinement, the head on its regions, and its refinement."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fedflock.arrays import Arrays, Floats
from fedflock.checkpoints import Checkpoint
from fedflock.data.splits import Cells
from fedflock.errors import FedflockError
from fedflock.features.backbones import load_backbone
from fedflock.features.pipeline.design import Description, Stage
from fedflock.features.textures import description as textures
from fedflock.federation.seam import Request
from fedflock.learners.census import CountSamples
from fedflock.learners.gradient.coach import Coach
from fedflock.learners.gradient.search import Search
from fedflock.learners.gradient.trainee import Course, Trainee
from fedflock.learners.learner import Deadline, Fitted, Job
from fedflock.learners.pipeline.head_requests import RateHeadOffsets, SumStates
from fedflock.learners.pipeline.layout import head_settings, lay_out
from fedflock.learners.pipeline.networks import HeadShape, SegNetShape
from fedflock.learners.pipeline.refinement import refine
from fedflock.learners.pipeline.scoring import ScorePipeline
from fedflock.learners.pipeline.segnet_requests import RateSegNetOffsets
from fedflock.learners.pipeline.start import class_names, first_segnet, stored_segnet
from fedflock.learners.pipeline.trainees import HeadTrainee, SegNetTrainee
from fedflock.metrics.objects import best_threshold
from fedflock.records import unless_auto
from fedflock.settings import Settings

_SEGNET_TIME = 0.6
_LEAST_VARIANCE = 1e-4
_NAMES = {"segnet": "SegNet", "head": "The head"}


class PipelineLearner:
    def __init__(self, job: Job) -> None:
        self._job, self._fits_left = job, job.fits

    def fit(self, cells: Cells) -> Fitted:
        job = self._job
        deadline = Deadline(time.monotonic() + job.deadline.left() / max(self._fits_left, 1))
        self._fits_left -= 1
        fit = _Fit(replace(job, fits=1, deadline=deadline), cells)
        # First, so that a backbone that cannot be had is not found out after SegNet's training.
        inputs = _count_features(fit.design.description) if fit.design.description else 0
        if fit.design.segnet:
            fit.add_segnet()
        if inputs:
            fit.add_head(inputs)
        return fit.finish()

    def alone(self, cells: Cells, test: Cells) -> None:
        """A pipeline for each site would cost as many runs again."""


class _Fit:
    """One model in the making. Each stage adds to the fields and arrays of the later requests."""

    def __init__(self, job: Job, cells: Cells) -> None:
        self._job, self._cells = job, cells
        self._training, self._validation = Coach(job).divide(cells)
        self._samples = float(job.federation.total(CountSamples(cells=self._training))["samples"])
        self._preprocessing, self.design = lay_out(job.settings, job.overview)
        self._fields: dict[str, Any] = {"design": self.design, "preprocessing": self._preprocessing}
        self._classes = len(class_names(job.overview))
        self._start: Arrays = {}
        self._arrays: Arrays = {}
        self._searches: list[Search] = []
        self._summary: list[str] = []
        self._notes: list[str] = []

    def add_segnet(self) -> None:
        job, settings = self._job, self._job.settings
        shape = SegNetShape(width=unless_auto(settings.network.width, 1), classes=self._classes)
        model = first_segnet(job, shape)
        if not settings.pipeline.keep_segnet:
            task, frame = self.design.task, self.design.segnet
            fields = {"task": task, "preprocessing": self._preprocessing, "frame": frame}
            under = partial(SegNetTrainee, shape, fields, model["weights"])
            share = _SEGNET_TIME if self.design.description else 0.9
            found = self._train("segnet", settings, share * job.deadline.left(), under)
            model = found.winner.best_model()
            self._job = replace(job, settings=found.winner.settings)  # The head gets its `server`.
        self._add("segnet", shape, model)
        self._start = stored_segnet(shape, model)
        self._summary.append(f"SegNet ({len(model['weights']):,} weights)")
        rating = self._fields | {"cells": self._validation}
        self._refine(
            "segnet",
            "psfoa",
            lambda offsets: RateSegNetOffsets(**rating, arrays=self._arrays | {"offsets": offsets}),
        )

    def add_head(self, inputs: int) -> None:
        job, pipeline, started = self._job, self._job.settings.pipeline, time.monotonic()
        shape = HeadShape(inputs=inputs, width=pipeline.head_width, classes=self._classes)
        moments, regions = self._measure_regions(inputs)
        # Validation and testing will describe their own regions.
        seconds = 0.8 * job.deadline.left() - 0.5 * (time.monotonic() - started)
        under = partial(HeadTrainee, shape, dict(self._fields), self._arrays | {"moments": moments})
        settings = head_settings(job.settings, regions / self._samples)
        winner = self._train("head", settings, seconds, under).winner
        model, trainee = winner.best_model(), under(winner.course, settings)
        self._add("head", shape, model | {"moments": moments})
        kind = "deep Q-network" if pipeline.head == "dqn" else "softmax head"
        self._summary.append(f"a {kind} on {inputs:,} features of {regions:,} regions")
        fields = {"cells": self._validation, "temperature": float(model["temperature"])}
        self._refine(
            "head",
            "fp-sfoa",
            lambda offsets: RateHeadOffsets(
                **trainee.asking(model | {"offsets": offsets}, **fields)
            ),
        )

    def finish(self) -> Fitted:
        def score(cells: Cells) -> ScorePipeline:
            return ScorePipeline(**self._fields, cells=cells, arrays=self._arrays)

        settings, whole = self._job.settings, score(self._validation)
        validation, pipeline = self._job.federation.total(whole), whole.pipeline()
        first = self._searches[0] if self._searches else None
        shape = {"network.width": settings.network.width, "pipeline.size": settings.pipeline.size}
        return Fitted(
            preprocessing=self._preprocessing,
            summary=f"The FP-SFOA pipeline under {settings.server.strategy}: "
            + ", then ".join(self._summary),
            chosen=first.chosen if first else {},
            score=score,
            probabilities=lambda pixels: pipeline(pixels)[0],
            export=whole.export,
            checkpoint=Checkpoint(
                {"settings": shape, "classes": class_names(self._job.overview)}, self._start
            ),
            validation=validation,
            trials=first.trials if first else [],
            curve=first.winner.history.curve if first else [],
            work=sum(found.images for found in self._searches),
            notes=self._notes,
            threshold=best_threshold(validation) if self.design.task == "objects" else 0,
        )

    def _train(
        self,
        stage: Stage,
        settings: Settings,
        seconds: float,
        under: Callable[[Course, Settings], Trainee],
    ) -> Search:
        job = replace(self._job, settings=settings, deadline=Deadline(time.monotonic() + seconds))
        found = Coach(job, f"-{stage}").fit(self._cells, self._samples, under)
        self._searches.append(found)
        rounds = found.winner.history.rounds
        self._notes += [*found.notes, f"{_NAMES[stage]} trained for {rounds} rounds."]
        return found

    def _add(self, stage: Stage, shape: SegNetShape | HeadShape, model: Arrays) -> None:
        self._fields[stage] = shape
        self._arrays |= {f"{stage}/{name}": values for name, values in model.items()}

    def _refine(self, stage: Stage, swarm: str, request: Callable[[Floats], Request]) -> None:
        job = self._job
        if job.settings.pipeline.iterations:
            with job.progress.task(f"Refining by {swarm.upper()}"):
                offsets, before, after = refine(
                    swarm,
                    self._classes,
                    lambda each: job.federation.total(request(each)),
                    job.settings,
                )
            self._arrays[f"{stage}/offsets"] = offsets
            self._notes.append(
                f"{_NAMES[stage]} had a squared error of {before:.4f} on validation, "
                f"and {after:.4f} after {swarm.upper()}."
            )

    def _measure_regions(self, inputs: int) -> tuple[Floats, int]:
        """Each feature's mean and spread, and how many regions there are to train on."""
        request = SumStates(
            **self._fields, cells=self._training, inputs=inputs, arrays=self._arrays
        )
        with self._job.progress.task("Describing regions"):
            total = self._job.federation.total(request)
        if not (regions := int(total["regions"])):
            raise FedflockError("The training images have no annotated region: add annotations.")
        means, squares = total["sums"] / regions
        spreads = np.sqrt(np.maximum(squares - means**2, 0) + _LEAST_VARIANCE)
        return np.array([means, spreads], np.float32), regions


def _count_features(description: Description) -> int:
    backbone = load_backbone(description.backbone, description.patch)
    return backbone.width + textures.WIDTH * description.textures
