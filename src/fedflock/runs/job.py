"""The main job, whatever carries the requests: split, search, train, test, export, report."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

import scipy.linalg  # noqa: F401  Loaded now, so that the limit on threads reaches its BLAS too.
from threadpoolctl import threadpool_limits

from fedflock.checkpoints import Checkpoint
from fedflock.data.overview import Overview
from fedflock.data.splits import TEST, SplitPlan
from fedflock.errors import FedflockError
from fedflock.federation.seam import Federation, Trained
from fedflock.learners.learner import Deadline, Fitted, Job, Learner
from fedflock.progress import Progress, duration
from fedflock.runs.design import Design, plan_split
from fedflock.runs.export import export_model
from fedflock.runs.folder import RunFolder
from fedflock.runs.metrics import Cost, Metrics, RunFacts
from fedflock.runs.report import Example, render_report
from fedflock.runs.results import TestResults, search_result
from fedflock.runs.scoring import scoring_for
from fedflock.runs.start import save_start
from fedflock.runs.survey import Survey, take_survey
from fedflock.settings import Settings, to_toml
from fedflock.settings.defaults import decide, unused_settings

# Imported when asked for, as heads and forests need no torch.
_LEARNERS = {
    "head": ("head", "HeadLearner"),
    "forest": ("forest", "ForestLearner"),
    "network": ("network", "NetworkLearner"),
    "detector": ("scenes", "SceneLearner"),
    "segmenter": ("scenes", "SceneLearner"),
    "pipeline": ("pipeline", "PipelineLearner"),
}

Illustrate = Callable[[Settings, bytes], Sequence[Example]]
"""Pictures of what an exported model answers. Only whoever holds the images can draw them."""


class Source(Protocol):
    """Data that sites hold, here or across a network."""

    overview: Overview
    fingerprint: str
    """Changes whenever the data does."""

    def open(self, settings: Settings, plan: SplitPlan) -> AbstractContextManager[Federation]:
        """Have the samples dealt into cells, and labelled by their place in the overview."""


@dataclass(frozen=True)
class Command:
    """One invocation: what it was told, and when."""

    settings: Settings
    folder: RunFolder
    progress: Progress
    started: float
    """On the monotonic clock."""
    resume: bool = False
    start: Checkpoint | None = None

    def deadline(self) -> Deadline:
        if (budget := self.settings.budget) == "none":
            return Deadline()
        # For starting Python before the clock did, and for testing, export and the report.
        reserve = min(0.3 * budget, 6 + 0.015 * budget)
        return Deadline(self.started + budget - reserve)


def run_job(command: Command, source: Source, illustrate: Illustrate | None = None) -> Metrics:
    settings = decide(command.settings, source.overview)
    folder, resumed = command.folder, command.folder.is_begun
    with (
        folder.held(settings, source.fingerprint, resume=command.resume),
        threadpool_limits(1, "blas"),  # Work is spread by site and by fold instead.
        source.open(settings, plan_split(settings, source.overview)) as federation,
    ):
        metrics, model = _measure(command, settings, source, federation, resumed=resumed)
        examples = illustrate(settings, model) if illustrate else ()
        folder.finish(model, render_report(metrics, to_toml(settings), examples), metrics)
    say_summary(command, metrics)
    return metrics


def say_summary(command: Command, metrics: Metrics) -> None:
    say, folder = command.progress.say, command.folder
    say("\n".join(["", *metrics.lines(metrics.protocol)]))
    if baseline := metrics.baseline:
        say(f"Sites alone: {baseline.alone:.1%}, together: {baseline.federated:.1%}.")
        if command.settings.alone not in ("auto", 1):
            say(baseline.note)
    say(f"{metrics.model}.")
    for line in metrics.federation.lines() if metrics.federation else ():
        say(line)
    if (budget := command.settings.budget) != "none" and metrics.cost.seconds > budget:
        advice = "--folds 1, or a larger one" if metrics.fold_accuracies[1:] else "a larger one"
        say(f"The budget of {budget:g} s could not be met: try {advice}.")
    say(f"Took {duration(metrics.cost.seconds)}. See {folder.report_file} and {folder.model_file}")


def _measure(
    command: Command, settings: Settings, source: Source, federation: Federation, *, resumed: bool
) -> tuple[Metrics, bytes]:
    data, folder, progress = source.overview, command.folder, command.progress
    if not (account := federation.account()):
        _refuse_networked_settings(settings)
    survey = take_survey(settings, data, source.fingerprint, federation, command.start)
    _announce(command, settings, survey)

    deadline, fits = command.deadline(), survey.design.fits
    job = Job(
        settings, data, federation, folder.checkpoints, progress, deadline, fits, command.start
    )
    scoring = scoring_for(data.task)
    results = TestResults(federation, scoring, sites_add_up=not (account or data.people))
    fitted, tested, images_trained = _train_and_test(job, survey.design, results)

    model = export_model(fitted, data, settings.data)
    federation.hand_over(tested, Trained(fitted.score((TEST,)), survey.design.final))
    save_start(folder, fitted, settings, data.labels, survey.test_key)
    facts = RunFacts(
        protocol=survey.protocol,
        unseen_people=survey.unseen_people,
        unseen_sites=survey.unseen_sites,
        fold_accuracies=[scoring.figure(fold.total) for fold in results.folds],
        learner=settings.learner,
        model=fitted.summary,
        preprocessing=fitted.preprocessing,
        data=survey.data,
        sites=results.sites(),
        baseline=results.baseline(),
        search=search_result(settings, scoring, fitted),
        curve=fitted.curve,
        cost=Cost(
            seconds=round(time.monotonic() - command.started, 1),
            images_trained=round(images_trained),
            bytes_to_sites=federation.traffic.to_sites,
            bytes_from_sites=federation.traffic.from_sites,
            exchanges=federation.traffic.exchanges,
            model_bytes=len(model),
            resumed=resumed,
        ),
        notes=[*survey.notes, *fitted.notes],
        federation=federation.account(),
    )
    return scoring.metrics(facts, results.folds, fitted.threshold), model


def _announce(command: Command, settings: Settings, survey: Survey) -> None:
    say, data = command.progress.say, survey.data
    say(f"Training a {settings.learner} at {settings.sites} sites; testing on {survey.protocol}.")
    if data.dropped:
        say(f"Dropped {data.dropped:,} {data.noun}s whose copy or person is in another split.")
    for note in [*unused_settings(command.settings, settings), *survey.notes]:
        say(note)


def _train_and_test(
    job: Job, design: Design, results: TestResults
) -> tuple[Fitted, list[Trained], float]:
    """The model to export, the models that were tested, and the work of them all."""
    learner, tested, work = _learner(job), [], 0.0
    has_baseline = len(job.federation.names) > 1 and job.settings.alone
    with job.progress.task("Folds", design.fits) as advance:
        for fold in design.folds:
            fitted = learner.fit(fold.development)
            results.add(fitted, fold.test, learner.alone(*fold) if has_baseline else None)
            tested.append(Trained(fitted.score(fold.test), fold.development))
            work += fitted.work
            advance(1)
        if design.fits > 1:
            fitted = learner.fit(design.final)
            work += fitted.work
    return fitted, tested, work


def _refuse_networked_settings(settings: Settings) -> None:
    """Simulated sites would ignore them, and the figure would not be what it seems."""
    promises = {
        "privacy.epsilon": settings.privacy.epsilon != "none",
        "federation.evaluate": bool(settings.federation.evaluate),
        "federation.compression": settings.federation.compression != "none",
    }
    for key, is_set in promises.items():
        if is_set:
            raise FedflockError(f"{key} is for real sites: use serve, or drop it.")


def _learner(job: Job) -> Learner:
    package, name = _LEARNERS[job.settings.learner]
    learner: Learner = getattr(import_module(f"fedflock.learners.{package}.learner"), name)(job)
    return learner
