"""The two scopes of a search: the whole federation, or each site and then a consensus."""

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import cache

from fedflock.errors import FedflockError
from fedflock.learners.census import CountSamples
from fedflock.learners.gradient.blueprint import Blueprint
from fedflock.learners.gradient.plan import Plan
from fedflock.learners.gradient.trainee import Course
from fedflock.learners.gradient.trainer import Trainer
from fedflock.learners.learner import Deadline
from fedflock.progress import Advance
from fedflock.records import unless_auto
from fedflock.search import sampler
from fedflock.search.halving import plan_rungs
from fedflock.search.spaces import Point, Space, consensus, extremes, holds
from fedflock.search.tuner import DEFAULT_METHOD, Trial, best_trial, tune
from fedflock.settings import with_values
from fedflock.settings.sources import value_of
from fedflock.threads import side_by_side

SHAPING = ("network.model", "network.width", "network.dense")


@dataclass(frozen=True)
class Search:
    winner: Trainer
    chosen: Point
    trials: list[Trial]
    images: int
    notes: list[str] = field(default_factory=list)


def search_federation(course: Course, plan: Plan, deadline: Deadline) -> Search:
    total = plan.search_work(course.job.settings.search.halving)
    with course.job.progress.task("Training" if plan.trials == 1 else "Tuning", total) as advance:
        return _search(course, plan, deadline, advance)


def search_each_site(course: Course, plan: Plan, deadline: Deadline) -> Search:
    """Fed-HOER's scope: sites search alone, and the sample-weighted mean of their picks trains."""
    job = course.job
    if plan.trials == 1:
        return search_federation(course, plan, deadline)
    counts = job.federation.each(CountSamples(cells=course.training))
    samples = {site: n for site, reply in enumerate(counts) if (n := int(reply["samples"]))}
    searching = Deadline(deadline.at - plan.rounds * plan.seconds_per_round)
    total = len(samples) * plan.search_work(job.settings.search.halving)
    with job.progress.task("Tuning at each site", total) as advance:
        found = side_by_side(
            lambda site: _search(replace(course, site=site), plan, searching, advance), samples
        )
    space = unless_auto(job.settings.search.space, {})
    agreed = consensus(space, [search.chosen for search in found], list(samples.values()))
    with job.progress.task("Training", plan.rounds) as advance:
        winner = _train(course, agreed, deadline, advance)
    return Search(
        winner,
        agreed,
        [trial for search in found for trial in search.trials],
        winner.history.images + sum(search.images for search in found),
        ["Each site searched alone; the settings are the mean of their choices, by sample count."],
    )


def _search(course: Course, plan: Plan, deadline: Deadline, advance: Advance) -> Search:
    settings, search = course.job.settings, course.job.settings.search
    space = unless_auto(search.space, {})
    if plan.trials == 1:
        winner = _train(course, {}, deadline, advance)
        return Search(winner, {}, [], winner.history.images)

    trainers: dict[str, Trainer] = {}

    def trainer(point: Point) -> Trainer:
        if repr(point) not in trainers:
            trainers[repr(point)] = Trainer(course, with_values(settings, point))
        return trainers[repr(point)]

    def objective(point: Point, rounds: int) -> float:
        loss = trainer(point).advance(rounds, deadline, advance)
        if not search.size_weight or math.isinf(loss):
            return loss
        excess = 1 - _fewest_weights(course, space) / _count_weights(
            trainer(point).trainee.architecture
        )
        return (1 - search.size_weight) * loss + search.size_weight * excess

    # The settings as they stand go first, so that a search has them to beat.
    usual = {key: value_of(settings, key) for key in space}
    seed = settings.seed + (0 if course.site is None else 1 + course.site)
    method = unless_auto(search.method, DEFAULT_METHOD)
    rungs = plan_rungs(plan.trials, plan.rounds, halving=search.halving)
    last_stretch = plan.rounds - (rungs[-2].steps if len(rungs) > 1 else 0)
    trials = tune(
        objective,
        space,
        sampler(method, plan.trials, seed, **search.options),
        rungs,
        first=[usual] if search.method == "auto" and _within(space, usual) else [],
        drop=lambda point: trainer(point).drop_weights(),
        should_stop=lambda: deadline.left() < 0.6 * last_stretch * plan.seconds_per_round,
    )
    best = best_trial(trials)
    if math.isinf(best.loss):
        raise _failure(trainer(best.point), "Every trial")
    failures = [each.history.failure for each in trainers.values() if each.history.failure]
    notes = [f"Trials that {cause}: {failures.count(cause)}." for cause in sorted(set(failures))]
    images = sum(each.history.images for each in trainers.values())
    return Search(trainer(best.point), best.point, trials, images, notes)


def _train(course: Course, point: Point, deadline: Deadline, advance: Advance) -> Trainer:
    trainer = Trainer(course, with_values(course.job.settings, point))
    if math.isinf(trainer.advance(course.rounds, deadline, advance)):
        raise _failure(trainer, "Training")
    return trainer


def _failure(trainer: Trainer, subject: str) -> FedflockError:
    cause = trainer.history.failure
    remedy = "network.learning_rate" if cause == "diverged" else "network.batch_size or image.size"
    return FedflockError(f"{subject} {cause}: start a new run with a lower {remedy}.")


def _within(space: Space, point: Point) -> bool:
    return all(holds(space[key], value) for key, value in point.items())


def _fewest_weights(course: Course, space: Space) -> int:
    keys = [key for key in SHAPING if key in space]
    corners = itertools.product(*(extremes(space[key]) for key in keys))
    variants = (with_values(course.job.settings, dict(zip(keys, c, strict=True))) for c in corners)
    return min(_count_weights(course.trainee(course, variant).architecture) for variant in variants)


@cache
def _count_weights(shape: Blueprint) -> int:
    return sum(parameter.numel() for parameter in shape.build().parameters())
