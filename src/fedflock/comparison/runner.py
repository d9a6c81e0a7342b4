"""Run every method for every seed, on data that is decoded once."""

import itertools
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from fedflock.checkpoints import Checkpoint
from fedflock.comparison.budget import as_planned
from fedflock.comparison.folder import ComparisonFolder, Study
from fedflock.comparison.lineup import RANDOM, run_names, run_settings
from fedflock.errors import FedflockError
from fedflock.progress import Advance, Progress, duration
from fedflock.runs.job import Command, Source, run_job
from fedflock.runs.metrics import Metrics
from fedflock.settings import Settings, resolve, with_values


class Run(NamedTuple):
    settings: Settings
    metrics: Metrics


class _BarsOnly(Progress):
    """A run's bars without its messages, which would repeat for every run."""

    def __init__(self, shown: Progress) -> None:
        super().__init__(quiet=True)
        self._shown = shown

    @contextmanager
    def task(self, description: str, total: float | None = None) -> Iterator[Advance]:
        with self._shown.task(description, total) as advance:
            yield advance


@dataclass(frozen=True)
class Runner:
    study: Study
    folder: ComparisonFolder
    source: Source
    progress: Progress
    start: Checkpoint | None

    def run_all(self) -> dict[str, list[Run]]:
        """By name, and in the order of the seeds. Finished runs are read back."""
        settings, seeds = self.study.settings, self.study.seeds
        names = run_names(settings, self.study.methods)
        count = len(names) * len(seeds)
        self.progress.say(f"Comparing {', '.join(names)} over {len(seeds)} seeds: {count} runs.")
        if settings.budget != "none":
            settings = self._fit_into(settings.budget / count)
        runs: dict[str, list[Run]] = {name: [] for name in names}
        cells = list(itertools.product(seeds, names))
        left = sum(not self.folder.run(name, seed).is_finished for seed, name in cells)
        with self.progress.task("Runs", left) as advance:
            for seed, name in cells:
                is_new = not self.folder.run(name, seed).is_finished
                runs[name].append(self._run(settings, name, seed))
                advance(is_new)
        return runs

    def _fit_into(self, seconds: float) -> Settings:
        """The first random search runs against the clock, and fixes the work of all the rest."""
        settings, seed = self.study.settings, self.study.seeds[0]
        self._run(with_values(settings, {"budget": seconds}), RANDOM, seed)
        pilot = self.folder.run(RANDOM, seed)
        planned = as_planned(settings, pilot)
        if planned.search.trials == 1:
            shutil.rmtree(pilot.path)
            raise FedflockError(
                f"{seconds:.1f} s for each run leaves no time to search: "
                "raise --budget, or lower --seeds or network.rounds."
            )
        if planned.learner == "head":
            work = ", ".join(planned.head.backbones)
        elif planned.learner == "forest":
            work = f"{planned.search.trials} trials"
        else:
            work = f"{planned.search.trials} trials and {planned.network.rounds} rounds"
        self.progress.say(f"Within the budget, every run gets {work}.")
        return planned

    def _run(self, shared: Settings, name: str, seed: int) -> Run:
        folder = self.folder.run(name, seed)
        if not folder.is_finished:
            settings = run_settings(shared, self.study.methods, name, seed)
            progress, started = _BarsOnly(self.progress), time.monotonic()
            command = Command(settings, folder, progress, started, resume=True, start=self.start)
            try:
                metrics = run_job(command, self.source)
            except FedflockError as error:
                raise FedflockError(f"Seed {seed}, {name}: {error}") from None
            took = duration(metrics.cost.seconds)
            self.progress.say(f"Seed {seed}, {name}: {metrics.figure:.1%} in {took}.")
        return Run(resolve(folder.settings_file), folder.metrics())
