"""Search a decoder's settings across the federation, and train the winner."""

from dataclasses import replace
from functools import partial

from fedflock.checkpoints import Checkpoint
from fedflock.data.splits import Cells
from fedflock.features.pyramids import PyramidSource
from fedflock.features.scenes import Frame
from fedflock.learners.census import CountSamples
from fedflock.learners.gradient.coach import Coach
from fedflock.learners.gradient.start import named_weights
from fedflock.learners.learner import Alone, Deadline, Fitted, Job
from fedflock.learners.mirroring import may_mirror_scenes
from fedflock.learners.scenes.export import TrainedDecoder
from fedflock.learners.scenes.trainee import DecoderTrainee
from fedflock.learners.scenes.views import Views
from fedflock.metrics.objects import best_threshold
from fedflock.records import unless_auto
from fedflock.settings.sources import value_of

_SECONDS_TO_TEST = 0.005
"""For each image of the data, of which about a fifth are tested."""
_SHAPING = ("scene.backbone", "scene.width", "scene.height", "scene.stride", "network.width")


class SceneLearner:
    def __init__(self, job: Job) -> None:
        # Unlike the training images, the test images will have no maps kept.
        reserve = min(3 + _SECONDS_TO_TEST * job.overview.samples, 0.1 * job.deadline.left())
        self._job = job
        self._coach = Coach(replace(job, deadline=Deadline(job.deadline.at - reserve)))
        scene, network = job.settings.scene, job.settings.network
        self._source = PyramidSource(
            backbone=scene.backbone,
            frame=Frame.model_validate({"width": scene.width, "height": scene.height}),
            finest=unless_auto(scene.stride, 8),
        )
        self._views = Views(
            count=unless_auto(scene.views, 1) if network.augment else 1,
            strength=network.augment,
            mirror=may_mirror_scenes(job.overview.labels, network.mirror),
        )

    def fit(self, cells: Cells) -> Fitted:
        job, (training, held_out) = self._job, self._coach.divide(cells)
        samples = float(job.federation.total(CountSamples(cells=training))["samples"])
        under = partial(DecoderTrainee, self._source, self._views)
        found = self._coach.fit(cells, samples, under)
        winner, settings = found.winner, found.winner.settings
        trainee, arrays = under(winner.course, settings), winner.best_model()
        validation = job.federation.total(trainee.score(arrays, held_out))
        model = TrainedDecoder(self._source, trainee.architecture, arrays)
        shape = {key: value_of(settings, key) for key in _SHAPING}
        backbone = self._source.backbone.partition(".")[0].replace("none", "raw pixels")
        return Fitted(
            preprocessing=self._source.frame,
            summary=(
                f"A {settings.learner} ({len(arrays['weights']):,} weights) on {backbone}, "
                f"after {winner.history.rounds} rounds of {settings.server.strategy}"
            ),
            chosen=found.chosen,
            score=partial(trainee.score, arrays),
            probabilities=model.probabilities,
            export=model.export,
            checkpoint=Checkpoint({"settings": shape}, named_weights(model.decoder)),
            validation=validation,
            trials=found.trials,
            curve=winner.history.curve,
            work=found.images,
            notes=found.notes,
            threshold=best_threshold(validation) if job.overview.task == "objects" else 0,
        )

    def alone(self, cells: Cells, test: Cells) -> Alone | None:
        return self._coach.alone(cells, test)
