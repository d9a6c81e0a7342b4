"""Drive an Optuna study through the rungs of successive halving.

A study is a pure function of its seed and the objective's values. So resuming needs no stored
study: it is replayed against an objective that remembers its results.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

import optuna
from optuna.samplers import BaseSampler

from fedflock.search.halving import Rung
from fedflock.search.spaces import Point, Space, Value, count_points, distribution

Objective = Callable[[Point, int], float]
"""The loss of a point after so many steps, continuing from its last call. Infinite if it failed."""

DEFAULT_METHOD = "tpe"
_ASKS_PER_TRIAL = 20


@dataclass
class Trial:
    point: Point
    losses: dict[int, float] = field(default_factory=dict)
    """By the number of steps trained."""

    @property
    def steps(self) -> int:
        return max(self.losses)

    @property
    def loss(self) -> float:
        return self.losses[self.steps]


def tune(
    objective: Objective,
    space: Space,
    sampler: BaseSampler,
    rungs: Sequence[Rung],
    *,
    first: Sequence[Point] = (),
    drop: Callable[[Point], None] = lambda point: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Trial]:
    """The trials in the order begun. `first` are tried before the sampler's own points.

    `drop` is told each point that can no longer win, so that its checkpoint can go.
    `should_stop` cuts the search short; its best trial so far still runs to the end.
    """
    study = _quiet_study(sampler)
    ranges = {name: distribution(dimension) for name, dimension in space.items()}
    wanted = min(rungs[0].trials, count_points(space))
    for point in first[: int(wanted)]:
        study.enqueue_trial(point)
    trials: list[Trial] = []
    for _ in range(_ASKS_PER_TRIAL * rungs[0].trials):
        if len(trials) == wanted or (trials and should_stop()):
            break
        asked = study.ask(ranges)
        point = {name: cast(Point, asked.params)[name] for name in space}
        # Swarms revisit points. That costs no training, and no place among the trials.
        trial = next((trial for trial in trials if trial.point == point), None)
        if trial is None:
            trial = Trial(point, {rungs[0].steps: objective(point, rungs[0].steps)})
            trials.append(trial)
        if math.isfinite(trial.loss):
            study.tell(asked, trial.loss)
        else:
            study.tell(asked, state=optuna.trial.TrialState.FAIL)
    for rung in rungs[1:]:
        _promote(trials, rung, objective, drop, should_stop)
    return trials


def climb(
    objective: Objective, starts: Sequence[Point], name: str, ladder: Sequence[Value]
) -> list[Trial]:
    """Try `starts`, then move the best along `ladder` while that helps.

    For one smooth setting this needs three or four trials, fewer than any sampler's population.
    """
    trials = [Trial(point, {1: objective(point, 1)}) for point in starts]
    best = start = best_trial(trials)
    place = ladder.index(start.point[name])
    for steps in (ladder[:place][::-1], ladder[place + 1 :]):
        for value in steps:
            point = start.point | {name: value}
            trials.append(Trial(point, {1: objective(point, 1)}))
            if trials[-1].loss >= best.loss:
                break
            best = trials[-1]
        if best is not start:
            break
    return trials


def best_trial(trials: Sequence[Trial]) -> Trial:
    """The best of those that went furthest without failing; the earliest if they tie."""
    return min(trials, key=_rank)


def _promote(
    trials: list[Trial],
    rung: Rung,
    objective: Objective,
    drop: Callable[[Point], None],
    should_stop: Callable[[], bool],
) -> None:
    """Train the best up to `rung`. The next in line takes the place of one that fails."""
    promoted = 0
    for trial in sorted(trials, key=_rank):
        if promoted == rung.trials or (promoted and should_stop()) or math.isinf(trial.loss):
            if rung.trials == 1:  # Until then, any trial may be needed as a stand-in.
                drop(trial.point)
            continue
        trial.losses[rung.steps] = objective(trial.point, rung.steps)
        promoted += math.isfinite(trial.loss)


def _rank(trial: Trial) -> tuple[bool, int, float]:
    return math.isinf(trial.loss), -trial.steps, trial.loss


def _quiet_study(sampler: BaseSampler) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        return optuna.create_study(sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
