"""The main job, whatever carries the requests: split, search, train, test, export, report."""

import hashlib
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
from fedflock.learners.census import CountSamples
from fedflock.learners.learner import Deadline, Job, Learner
from fedflock.progress import Progress, duration
from fedflock.runs.design import absent_labels, describe, make_design, plan_split, possible_cells
from fedflock.runs.export import export_model
from fedflock.runs.folder import RunFolder
from fedflock.runs.metrics import Cost, DataFacts, Metrics, RunFacts
from fedflock.runs.report import Example, render_report
from fedflock.runs.results import TestResults, search_result
from fedflock.runs.scoring import scoring_for
from fedflock.runs.start import save_start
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
    if metrics.people == 1:
        say("One person was tested, which allows no interval: add people.")
    if (budget := command.settings.budget) != "none" and metrics.cost.seconds > budget:
        say(f"The budget of {budget:g} s could not be met: try --folds 1, or a larger one.")
    say(f"Took {duration(metrics.cost.seconds)}. See {folder.report_file} and {folder.model_file}")


def _measure(
    command: Command, settings: Settings, source: Source, federation: Federation, *, resumed: bool
) -> tuple[Metrics, bytes]:
    data, progress, plan = source.overview, command.progress, plan_split(settings, source.overview)
    if not (account := federation.account()):
        _refuse_networked_settings(settings)
    census = {cell: federation.total(CountSamples(cells=(cell,))) for cell in possible_cells(plan)}
    counts = {cell: round(float(reply["samples"])) for cell, reply in census.items()}
    design = make_design(settings, tuple(cell for cell, count in counts.items() if count))
    test_key = hashlib.sha256(f"{source.fingerprint}/{plan}".encode()).hexdigest()
    start_saw_test = bool(command.start and command.start.facts["test_key"] != test_key)
    protocol = describe(settings, data, design, start_saw_test=start_saw_test)
    progress.say(f"Training a {settings.learner} at {settings.sites} sites; testing on {protocol}.")
    if dropped := data.samples - (account.samples if account else sum(counts.values())):
        progress.say(f"Dropped {dropped:,} {data.noun}s whose copy or person is in another split.")
    absences = absent_labels(data, design, {cell: each["labels"] for cell, each in census.items()})
    for note in [*unused_settings(command.settings, settings), *absences]:
        progress.say(note)

    checkpoints, deadline = command.folder.checkpoints, command.deadline()
    job = Job(
        settings, data, federation, checkpoints, progress, deadline, design.fits, command.start
    )
    learner, scoring, images_trained = _learner(job), scoring_for(data.task), 0.0
    results = TestResults(federation, scoring, sites_add_up=not (account or data.people))
    tested = []
    with progress.task("Folds", design.fits) as advance:
        for fold in design.folds:
            fitted = learner.fit(fold.development)
            alone = learner.alone(*fold) if len(federation.names) > 1 and settings.alone else None
            results.add(fitted, fold.test, alone)
            tested.append(Trained(fitted.score(fold.test), fold.development))
            images_trained += fitted.work
            advance(1)
        if design.fits > 1:
            fitted = learner.fit(design.final)
            images_trained += fitted.work

    model = export_model(fitted, data, settings.data)
    federation.hand_over(tested, Trained(fitted.score((TEST,)), design.final))
    is_clean = design.fits == 1 and not start_saw_test
    save_start(command.folder, fitted, settings, data.labels, test_key if is_clean else None)
    by_people = settings.split != "sample" and data.people > 0 and data.shared_ids
    facts = RunFacts(
        protocol=protocol,
        unseen_people=by_people and not start_saw_test,
        unseen_sites=settings.split == "site" and not start_saw_test,
        fold_accuracies=[scoring.figure(fold.total) for fold in results.folds],
        learner=settings.learner,
        model=fitted.summary,
        preprocessing=fitted.preprocessing,
        data=DataFacts(
            task=data.task,
            reading=data.reading,
            labels=data.labels,
            samples=data.samples,
            people=data.people,
            sites=len(federation.names),
            skipped=data.skipped,
            dropped=dropped,
            training=sum(counts[cell] for cell in design.final),
        ),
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
        notes=[*absences, *fitted.notes],
        federation=federation.account(),
    )
    return scoring.metrics(facts, results.folds, fitted.threshold), model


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
