"""Share a run's time between its fits, each a search, and their sites-alone baselines."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fedflock.arrays import Arrays
from fedflock.data.splits import VALIDATION, Cells
from fedflock.federation.seam import add_up
from fedflock.learners.census import CountSamples
from fedflock.learners.gradient.plan import MOST_SITES_ALONE, Plan, make_plan
from fedflock.learners.gradient.search import Search, search_each_site, search_federation
from fedflock.learners.gradient.trainee import Course, Trainee
from fedflock.learners.gradient.trainer import Trainer
from fedflock.learners.learner import Alone, Deadline, Job
from fedflock.records import unless_auto
from fedflock.settings import Settings
from fedflock.threads import side_by_side


class Coach:
    def __init__(self, job: Job, stage: str = "") -> None:
        self._job, self._stage = job, stage
        self._winners: dict[Cells, Trainer] = {}
        self._plan: Plan | None = None

    def divide(self, cells: Cells) -> tuple[Cells, Cells]:
        """The training and the validation cells of the next fit."""
        validation = VALIDATION if VALIDATION in cells else cells[len(self._winners) % len(cells)]
        return tuple(cell for cell in cells if cell != validation), (validation,)

    def fit(
        self, cells: Cells, samples: float, trainee: Callable[[Course, Settings], Trainee]
    ) -> Search:
        """`samples` is how many the training cells hold."""
        job = self._job
        rounds = unless_auto(job.settings.network.rounds, 1)
        course = Course(job, trainee, *self.divide(cells), samples, rounds, self._stage)
        self._plan = plan = self._plan or make_plan(Trainer(course, job.settings))
        search = search_each_site if job.settings.search.scope == "site" else search_federation
        found = search(replace(course, rounds=plan.rounds), plan, self._deadline(plan))
        self._winners[cells] = found.winner
        return found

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
            return federation.total(trainer.trainee.score(trainer.best_model(), test), [site])

        with self._job.progress.task("Each site alone", rounds * len(sites)) as advance:
            scores = zip(sites, side_by_side(train_alone, sites), strict=True)
            by_site = {site: score for site, score in scores if score}
        note = "Each site trained its own network with the federation's settings and validation"
        if rounds < self._plan.rounds:
            note += f", for {rounds} rounds rather than {self._plan.rounds}, which understates it"
        return Alone(add_up(by_site.values()), by_site, f"{note}.") if by_site else None

    def _deadline(self, plan: Plan, *, for_baseline: bool = False) -> Deadline:
        """This fit's share of the time left, less or only what its baseline needs."""
        fits_left = self._job.fits - len(self._winners) + for_baseline
        share = self._job.deadline.left() / max(fits_left, 1)
        baseline = min(plan.alone_rounds * plan.seconds_per_round, max(0.5 * share, 0))
        if for_baseline:
            return Deadline(time.monotonic() + share)
        return Deadline(time.monotonic() + share - baseline)
