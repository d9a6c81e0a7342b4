"""How many rounds and trials: what the settings ask for, or as much of it as the budget allows."""

import math
import time

from fedflock.checkpoints import Checkpoint
from fedflock.errors import FedflockError
from fedflock.learners.gradient.trainer import Trainer
from fedflock.progress import duration
from fedflock.records import Record, unless_auto
from fedflock.search.halving import USUAL_TRIALS, plan_rungs, work
from fedflock.search.spaces import Range, count_points

MOST_SITES_ALONE = 8
_OVERHEAD = 1.08
"""Validation and checkpoints, on top of the rounds themselves."""
_SLACK = 1.25
_SITES_TIMED = 32
_LONG_RUN_SECONDS = 60


class Plan(Record):
    rounds: int
    trials: int
    alone_rounds: int
    seconds_per_round: float

    def search_work(self, halving: bool) -> int:
        return work(plan_rungs(self.trials, self.rounds, halving=halving))


def make_plan(trainer: Trainer) -> Plan:
    """Kept with the checkpoints, so that a resumed run follows the same plan."""
    job, name = trainer.course.job, f"plan{trainer.course.stage}"
    if saved := job.checkpoints.load(name):
        return Plan.model_validate(saved.facts)
    settings, search = job.settings, job.settings.search
    space = unless_auto(search.space, {})
    trials = 1 if search.method == "none" else unless_auto(search.trials, USUAL_TRIALS)
    rounds = trainer.course.rounds
    with job.progress.task("Timing a few steps"):
        seconds = _OVERHEAD * _time_a_round(trainer)
    epochs = space.get("network.local_epochs")
    if epochs is not None:
        ends = [epochs.low, epochs.high] if isinstance(epochs, Range) else epochs
        seconds *= sum(map(float, ends)) / len(ends) / unless_auto(settings.network.local_epochs, 1)
    alone = unless_auto(settings.alone, 1.0) if job.federation.inspected else 0
    plan = Plan(
        rounds=rounds,
        trials=int(min(trials, count_points(space))),
        alone_rounds=math.ceil(alone * rounds) if len(job.federation.names) > 1 else 0,
        seconds_per_round=seconds,
    )

    def expected(plan: Plan) -> float:
        # Under site scope the sites' searches cost about one search, and the final model is extra.
        final = plan.rounds if search.scope == "site" and plan.trials > 1 else 0
        training = job.fits * (plan.search_work(search.halving) + final)
        sites = len(job.federation.names)
        alone = max(job.fits - 1, 1) * plan.alone_rounds * min(MOST_SITES_ALONE / sites, 1)
        return seconds * (training + alone)

    wanted, must_search = plan, not search.method == search.trials == "auto"
    while expected(plan) > job.deadline.left() and (smaller := _cut(plan, wanted, must_search)):
        plan = smaller
    if expected(plan) > 1.5 * max(job.deadline.left(), 5):
        raise FedflockError(
            f"Even one round would take about {duration(expected(plan))}: raise --budget, "
            "or lower network.local_epochs or image.size."
        )
    if plan != wanted:
        job.progress.say(
            f"To meet the budget: about {plan.rounds} of {wanted.rounds} rounds, "
            f"{plan.trials} of {wanted.trials} trials"
            f"{', and no sites-alone baseline' if wanted.alone_rounds else ''}."
        )
    if expected(plan) > _LONG_RUN_SECONDS:
        job.progress.say(f"Expect about {duration(expected(plan))}.")
    if not must_search:  # A few steps' timing errs slow, and training hurries if it must.
        plan = plan.model_copy(update={"rounds": min(int(_SLACK * plan.rounds), wanted.rounds)})
    job.checkpoints.save(name, Checkpoint(plan.model_dump(), {}))
    return plan


def _cut(plan: Plan, wanted: Plan, must_search: bool) -> Plan | None:
    """Give up what matters least: the baseline, the search, then rounds.

    A search that was asked for keeps three trials until half the rounds are gone.
    """
    if plan.alone_rounds:  # All or nothing: a shortened baseline would flatter the federation.
        return plan.model_copy(update={"alone_rounds": 0})
    is_expendable = not must_search or 2 * plan.rounds <= wanted.rounds
    if plan.trials > 3 or (plan.trials > 1 and is_expendable):
        trials = plan.trials - 1 if plan.trials > 3 else 1
        return plan.model_copy(update={"trials": trials, "rounds": wanted.rounds})
    return plan.model_copy(update={"rounds": plan.rounds - 1}) if plan.rounds > 1 else None


def _time_a_round(trainer: Trainer) -> float:
    """From a few steps at some sites. The first call also pays for cropping and warming up."""
    federation, settings = trainer.course.job.federation, trainer.settings
    state = {"weights": trainer.trainee.first_weights()}
    samples = trainer.course.samples * settings.server.fraction
    images = samples * unless_auto(settings.network.local_epochs, 1.0)
    stride = len(federation.names) // _SITES_TIMED if federation.inspected else 0
    sites = range(0, len(federation.names), stride) if stride > 1 else None
    seconds = per_image = 0.0
    for steps in (1, 1, 16):
        if steps * seconds > 10:
            break
        started = time.monotonic()
        total = federation.total(trainer.request(state, 0.0, most_steps=steps), sites)
        seconds = time.monotonic() - started
        per_image = seconds / max(int(total["images"]), 1)
    return float(per_image * images)
