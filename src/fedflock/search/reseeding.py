"""Optuna's own samplers, made resumable.

They draw from one stream, so a new sampler with the same seed would repeat a stored study's first
trials. Here each trial has its own sampler, seeded by the trial's number.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from fedflock.search.history import HistorySampler, Ranges, count_points


class ReseededSampler(HistorySampler):
    """Hands each trial to `build(seed=...)`."""

    def __init__(self, build: Callable[..., BaseSampler], trials: int, seed: int) -> None:
        super().__init__(trials, seed)
        self._build = build
        self._running: dict[tuple[str, int], BaseSampler] = {}

    def _sampler_for(self, study: Study, trial: FrozenTrial) -> BaseSampler:
        key = study.study_name, trial.number
        if key not in self._running:
            self._running[key] = self._build(seed=int(self._rng(trial).integers(2**31)))
        return self._running[key]

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        super().before_trial(study, trial)
        self._sampler_for(study, trial).before_trial(study, trial)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Ranges:
        # A finite space is sampled whole, because only a whole point can be seen to repeat.
        seen = super().infer_relative_search_space(study, trial)
        if seen and math.isfinite(count_points(seen)):
            return seen
        return self._sampler_for(study, trial).infer_relative_search_space(study, trial)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Ranges
    ) -> dict[str, Any]:
        sampler = self._sampler_for(study, trial)
        if not search_space or math.isinf(count_points(search_space)):
            return sampler.sample_relative(study, trial, search_space)
        joint = sampler.infer_relative_search_space(study, trial)
        joint = {name: joint[name] for name in joint if name in search_space}
        params = sampler.sample_relative(study, trial, joint)
        for name, distribution in search_space.items():
            if name not in params:
                params[name] = sampler.sample_independent(study, trial, name, distribution)
        return self._untried(study, trial, search_space, params)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        sampler = self._sampler_for(study, trial)
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self._sampler_for(study, trial).after_trial(study, trial, state, values)
        del self._running[study.study_name, trial.number]
        super().after_trial(study, trial, state, values)
