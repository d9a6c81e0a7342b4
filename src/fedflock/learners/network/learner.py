"""Search a network's settings across the federation, or at each site, and train the winner."""

import math
import time
from dataclasses import replace

import numpy as np
import torch

from fedflock.arrays import Arrays, Floats, Pixels
from fedflock.checkpoints import Checkpoint
from fedflock.data.splits import VALIDATION, Cells
from fedflock.features.pretrained import to_onnx
from fedflock.features.runtime import OUTPUT
from fedflock.federation.seam import add_up
from fedflock.learners.census import CountSamples
from fedflock.learners.crops import CropCandidates
from fedflock.learners.learner import Alone, Deadline, Fitted, Job
from fedflock.learners.mirroring import mirrored_labels
from fedflock.learners.network.plan import MOST_SITES_ALONE, Plan, make_plan
from fedflock.learners.network.predictor import Predictor
from fedflock.learners.network.search import SHAPING, Search, search_each_site, search_federation
from fedflock.learners.network.start import named_weights, trained_model
from fedflock.learners.network.trainer import Course, Trainer
from fedflock.metrics.tally import calibrate
from fedflock.records import unless_auto
from fedflock.settings.sources import value_of
from fedflock.threads import side_by_side


class NetworkLearner:
    def __init__(self, job: Job) -> None:
        self._job = job
        image = job.settings.image
        size, grey = unless_auto(image.size, 0), unless_auto(image.grey, False)
        self._crops = CropCandidates(job, size, grey=grey)
        self._mirror = mirrored_labels(job.overview.labels, job.settings.network.mirror)
        self._winners: dict[Cells, Trainer] = {}
        self._plan: Plan | None = None

    def fit(self, cells: Cells) -> Fitted:
        job = self._job
        course = self._course(cells)
        self._plan = plan = self._plan or make_plan(Trainer(course, job.settings))
        course = replace(course, rounds=plan.rounds)
        search = search_each_site if job.settings.search.scope == "site" else search_federation
        found: Search = search(course, plan, self._deadline(plan))
        winner = self._winners[cells] = found.winner

        arrays = winner.best_model()
        validation = job.federation.total(winner.score(arrays, course.validation))
        temperature = calibrate(validation)[0]
        model = trained_model(winner.architecture, arrays)
        predictor = torch.nn.Sequential(
            Predictor(model, course.mirror, temperature), torch.nn.Softmax(dim=1)
        ).eval()

        def probabilities(pixels: Pixels) -> Floats:
            with torch.no_grad():
                return np.asarray(predictor(torch.tensor(pixels[None]))[0])

        settings = winner.settings
        shape = {key: value_of(settings, key) for key in SHAPING}
        return Fitted(
            preprocessing=course.preprocessing,
            summary=(
                f"The {settings.network.model} network ({len(arrays['weights']):,} weights), "
                f"after {winner.history.rounds} rounds of {settings.server.strategy}"
            ),
            chosen=found.chosen,
            score=lambda test: winner.score(arrays, test, temperature),
            probabilities=probabilities,
            export=lambda: to_onnx(predictor, course.preprocessing.shape, [OUTPUT]),
            checkpoint=Checkpoint({"settings": shape}, named_weights(model)),
            validation=validation,
            trials=found.trials,
            curve=winner.history.curve,
            work=found.images,
            notes=found.notes,
        )

    def alone(self, cells: Cells, test: Cells) -> Alone | None:
        federation, winner = self._job.federation, self._winners[cells]
        if not self._plan or not (rounds := self._plan.alone_rounds):
            return None

        def holds(part: Cells) -> list[bool]:
            return [bool(reply["people"]) for reply in federation.each(CountSamples(cells=part))]

        able = np.flatnonzero(np.logical_and(holds(winner.course.training), holds(test)))
        sites: list[int] = able[:MOST_SITES_ALONE].tolist()
        deadline = self._deadline(self._plan, for_baseline=True)

        def train_alone(site: int) -> Arrays | None:
            trainer = Trainer(replace(winner.course, rounds=rounds, site=site), winner.settings)
            if math.isinf(trainer.advance(rounds, deadline, advance)):
                return None
            return federation.total(trainer.score(trainer.best_model(), test), [site])

        with self._job.progress.task("Each site alone", rounds * len(sites)) as advance:
            scores = zip(sites, side_by_side(train_alone, sites), strict=True)
            by_site = {site: score for site, score in scores if score}
        note = "Each site trained its own network with the federation's settings and validation"
        if rounds < self._plan.rounds:
            note += f", for {rounds} rounds rather than {self._plan.rounds}, which understates it"
        return Alone(add_up(by_site.values()), by_site, f"{note}.") if by_site else None

    def _course(self, cells: Cells) -> Course:
        validation = VALIDATION if VALIDATION in cells else cells[len(self._winners) % len(cells)]
        training = tuple(cell for cell in cells if cell != validation)
        counts = self._job.federation.total(CountSamples(cells=training))["labels"]
        return Course(
            job=self._job,
            preprocessing=self._crops(training)[0],
            mirror=self._mirror,
            training=training,
            validation=(validation,),
            label_counts=counts.astype(float),
            rounds=unless_auto(self._job.settings.network.rounds, 1),
        )

    def _deadline(self, plan: Plan, *, for_baseline: bool = False) -> Deadline:
        """This fit's share of the time left, less or only what its baseline needs."""
        fits_left = self._job.fits - len(self._winners) + for_baseline
        share = self._job.deadline.left() / max(fits_left, 1)
        baseline = min(plan.alone_rounds * plan.seconds_per_round, max(0.5 * share, 0))
        if for_baseline:
            return Deadline(time.monotonic() + share)
        return Deadline(time.monotonic() + share - baseline)
