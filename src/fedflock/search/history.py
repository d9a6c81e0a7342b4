"""What the samplers share: a trial depends only on the seed and the trials stored before it."""

from abc import ABC

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial

from fedflock.errors import FedflockError

Ranges = dict[str, BaseDistribution]


def earlier_trials(study: Study, trial: FrozenTrial) -> list[FrozenTrial]:
    # Under Hyperband, `study.get_trials` shows one bracket only; the storage has them all.
    return study._storage.get_all_trials(study._study_id, deepcopy=False)[: trial.number]


class HistorySampler(BaseSampler, ABC):
    """A sampler with no random stream of its own, so it can be resumed or run in parallel."""

    def __init__(self, trials: int, seed: int) -> None:
        self._trials, self._seed = trials, seed

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        if len(study.directions) > 1:
            raise FedflockError(
                f"This sampler tunes one objective but the study has {len(study.directions)}: "
                "combine them into one, or use optuna.samplers.NSGAIISampler."
            )

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Ranges:
        """Every parameter seen so far, conditional ones included, with its latest range."""
        seen: Ranges = {}
        for earlier in earlier_trials(study, trial):
            seen.update(earlier.distributions)
        return {name: seen[name] for name in sorted(seen) if not seen[name].single()}

    def _rng(self, trial: FrozenTrial, name: str = "") -> np.random.Generator:
        key = (trial.number, *name.encode())
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))
