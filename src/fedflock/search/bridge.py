"""A swarm as an Optuna sampler.

Trial n is the swarm's n-th evaluation, and the swarm is told what the trials before it really
evaluated. So enqueued trials join the flock, workers need no coordination, and a resumed study
needs no saved state.
"""

import math
import threading
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from fedflock.search.coordinates import decode, encode
from fedflock.search.history import HistorySampler, Ranges, earlier_trials
from fedflock.search.swarms import Method, Swarm

# Above any real loss, and below the size at which a swarm clips infinite ones.
PRUNED_LOSS = 1e50


def trial_loss(trial: FrozenTrial, direction: StudyDirection) -> float:
    """Finished trials rank first, then pruned ones, then those that failed or still run."""
    sign = -1 if direction == StudyDirection.MAXIMIZE else 1
    if trial.state == TrialState.COMPLETE and trial.value is not None:
        return sign * trial.value
    if trial.state != TrialState.PRUNED:
        return math.inf
    progress = 0.0
    if trial.last_step is not None:
        # A later step always ranks higher; the value reported there breaks ties.
        report = sign * trial.intermediate_values[trial.last_step]
        progress = trial.last_step + 1 - math.atan(math.inf if math.isnan(report) else report) / 4
    return PRUNED_LOSS * (1 + 1 / (1 + progress))


class _Replay:
    """A swarm that has been told a study's trials, in whole batches."""

    def __init__(self, swarm: Swarm, ranges: Ranges, direction: StudyDirection) -> None:
        self._swarm, self._ranges, self._direction = swarm, ranges, direction
        self._told: list[FrozenTrial] = []

    def follows(self, trials: list[FrozenTrial], ranges: Ranges, direction: StudyDirection) -> bool:
        """False once anything it was told has changed, as when a running trial finishes."""
        same_problem = (ranges, direction) == (self._ranges, self._direction)
        return same_problem and self._told == trials[: len(self._told)]

    def point_after(self, trials: list[FrozenTrial]) -> list[float]:
        while True:
            asked: list[list[float]] = self._swarm.ask().tolist()
            batch = trials[len(self._told) : len(self._told) + len(asked)]
            if len(batch) < len(asked):
                return asked[len(batch)]
            losses = [trial_loss(trial, self._direction) for trial in batch]
            self._swarm.tell(losses, list(map(self._evaluated, batch, asked)))
            self._told += batch

    def _evaluated(self, trial: FrozenTrial, asked: list[float]) -> list[float]:
        """The asked point, moved only where the trial took another value."""
        point = list(asked)
        for axis, (name, distribution) in enumerate(self._ranges.items()):
            if name in trial.params:
                value = distribution.to_internal_repr(trial.params[name])
                if value != decode(distribution, asked[axis]):
                    point[axis] = encode(distribution, value)
        return point


class SwarmSampler(HistorySampler):
    """Converts ranges, direction and pruned trials for a swarm."""

    def __init__(self, method: Method, trials: int, seed: int) -> None:
        super().__init__(trials, seed)
        self._method = method
        self._lock = threading.Lock()
        self._replay: _Replay | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # The lock cannot be copied to another process, and the replay is only a cache.
        return type(self), (self._method, self._trials, self._seed)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Ranges
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with self._lock:
            trials = earlier_trials(study, trial)
            if not (self._replay and self._replay.follows(trials, search_space, study.direction)):
                swarm = Swarm(self._method, len(search_space), self._trials, self._seed)
                self._replay = _Replay(swarm, search_space, study.direction)
            point = self._replay.point_after(trials)
        params = {
            name: distribution.to_external_repr(decode(distribution, coordinate))
            for (name, distribution), coordinate in zip(search_space.items(), point, strict=True)
        }
        return self._untried(study, trial, search_space, params)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """A parameter that no earlier trial had is drawn uniformly."""
        coordinate = self._rng(trial, param_name).uniform(-1, 1)
        return param_distribution.to_external_repr(decode(param_distribution, coordinate))
