"""Search a network's settings across the federation, or at each site, and train the winner."""

from functools import partial

import numpy as np
import torch

from fedflock.arrays import Floats, Pixels
from fedflock.checkpoints import Checkpoint
from fedflock.data.splits import Cells
from fedflock.features.pretrained import to_onnx
from fedflock.features.runtime import OUTPUT
from fedflock.learners.census import CountSamples
from fedflock.learners.crops import CropCandidates
from fedflock.learners.gradient.coach import Coach
from fedflock.learners.gradient.search import SHAPING
from fedflock.learners.gradient.start import named_weights
from fedflock.learners.learner import Alone, Fitted, Job
from fedflock.learners.mirroring import mirrored_labels
from fedflock.learners.network.predictor import Predictor
from fedflock.learners.network.start import trained_model
from fedflock.learners.network.trainee import NetworkTrainee
from fedflock.metrics.tally import calibrate
from fedflock.records import unless_auto
from fedflock.settings.sources import value_of


class NetworkLearner:
    def __init__(self, job: Job) -> None:
        self._job, self._coach = job, Coach(job)
        image = job.settings.image
        size, grey = unless_auto(image.size, 0), unless_auto(image.grey, False)
        self._crops = CropCandidates(job, size, grey=grey)
        self._mirror = mirrored_labels(job.overview.labels, job.settings.network.mirror)

    def fit(self, cells: Cells) -> Fitted:
        job, (training, held_out) = self._job, self._coach.divide(cells)
        counts = job.federation.total(CountSamples(cells=training))["labels"].astype(float)
        preprocessing = self._crops(training)[0]
        under = partial(NetworkTrainee, preprocessing, self._mirror, counts)
        found = self._coach.fit(cells, counts.sum(), under)
        winner = found.winner
        trainee, arrays = under(winner.course, winner.settings), winner.best_model()
        validation = job.federation.total(trainee.score(arrays, held_out))
        temperature = calibrate(validation)[0]
        model = trained_model(trainee.architecture, arrays)
        predictor = torch.nn.Sequential(
            Predictor(model, self._mirror, temperature), torch.nn.Softmax(dim=1)
        ).eval()

        def probabilities(pixels: Pixels) -> Floats:
            with torch.no_grad():
                return np.asarray(predictor(torch.tensor(pixels[None]))[0])

        settings = winner.settings
        shape = {key: value_of(settings, key) for key in SHAPING}
        return Fitted(
            preprocessing=preprocessing,
            summary=(
                f"The {settings.network.model} network ({len(arrays['weights']):,} weights), "
                f"after {winner.history.rounds} rounds of {settings.server.strategy}"
            ),
            chosen=found.chosen,
            score=lambda test: trainee.score(arrays, test, temperature),
            probabilities=probabilities,
            export=lambda: to_onnx(predictor, preprocessing.shape, [OUTPUT]),
            checkpoint=Checkpoint({"settings": shape}, named_weights(model)),
            validation=validation,
            trials=found.trials,
            curve=winner.history.curve,
            work=found.images,
            notes=found.notes,
        )

    def alone(self, cells: Cells, test: Cells) -> Alone | None:
        return self._coach.alone(cells, test)
