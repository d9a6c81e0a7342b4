"""What the samplers share: a trial depends only on the seed and the trials stored before it."""

import contextlib
import math
from abc import ABC
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from fedflock.errors import FedflockError
from fedflock.search.coordinates import count_values, indices_of, value_at

Ranges = dict[str, BaseDistribution]
# A point of a finite space: the index of its value in each range.
Cell = tuple[int, ...]


def earlier_trials(study: Study, trial: FrozenTrial) -> list[FrozenTrial]:
    return _all_trials(study)[: trial.number]


def count_points(ranges: Ranges) -> float:
    """The size of the space; infinity if any range is continuous."""
    return math.prod(float(count_values(distribution)) for distribution in ranges.values())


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

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        """End `study.optimize` once a finite space has no point left, as Optuna's grid does."""
        if _completes_space(study, trial):
            # Under ask and tell there is no loop to stop.
            with contextlib.suppress(RuntimeError):
                study.stop()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Ranges:
        """Every parameter seen so far, conditional ones included, with its latest range."""
        seen: Ranges = {}
        for earlier in earlier_trials(study, trial):
            seen.update(earlier.distributions)
        return {name: seen[name] for name in sorted(seen) if not seen[name].single()}

    def _untried(
        self, study: Study, trial: FrozenTrial, ranges: Ranges, params: dict[str, Any]
    ) -> dict[str, Any]:
        """`params`, or the nearest untried point if a finite space has had them already."""
        if math.isinf(count_points(ranges)):
            return params
        tried = _cells((other.params for other in _all_trials(study)), ranges)
        (start,) = _cells([params], ranges)
        counts = [int(count_values(distribution)) for distribution in ranges.values()]
        if start not in tried or not (free := _nearest_free(start, tried, counts)):
            return params
        cell = free[self._rng(trial).integers(len(free))]
        return {
            name: distribution.to_external_repr(value_at(distribution, index))
            for (name, distribution), index in zip(ranges.items(), cell, strict=True)
        }

    def _rng(self, trial: FrozenTrial, name: str = "") -> np.random.Generator:
        key = (trial.number, *name.encode())
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))


def _all_trials(study: Study) -> list[FrozenTrial]:
    # Under Hyperband, `study.get_trials` shows one bracket only; the storage has them all.
    return study._storage.get_all_trials(study._study_id, deepcopy=False)


def _cells(points: Iterable[dict[str, Any]], ranges: Ranges) -> set[Cell]:
    """The cells of those points that have every parameter."""
    whole = [params for params in points if ranges.keys() <= params.keys()]
    columns = (indices_of(d, [params[name] for params in whole]) for name, d in ranges.items())
    return set(zip(*columns, strict=True))


def _nearest_free(start: Cell, tried: set[Cell], counts: list[int]) -> list[Cell]:
    """The untried cells fewest steps from `start`; none if the space is spent."""
    seen, ring = {start}, {start}
    while ring and ring <= tried:
        ring = {
            (*cell[:axis], index, *cell[axis + 1 :])
            for cell in ring
            for axis, count in enumerate(counts)
            for index in (cell[axis] - 1, cell[axis] + 1)
            if 0 <= index < count
        } - seen
        seen |= ring
    return sorted(ring - tried)


def _completes_space(study: Study, trial: FrozenTrial) -> bool:
    """Whether every point has been tried once `trial` ends."""
    ranges = {name: d for name, d in trial.distributions.items() if not d.single()}
    if not ranges or math.isinf(size := count_points(ranges)):
        return False
    trials = _all_trials(study)
    if len(trials) < size or any(
        # An enqueued trial should still run, and ranges that vary may hide more points.
        other.state == TrialState.WAITING
        or any(trial.distributions.get(name) != d for name, d in other.distributions.items())
        for other in trials
    ):
        return False
    # A running trial does not count: it may yet ask for another parameter.
    finished = [other.params for other in trials if other.state.is_finished()]
    tried = _cells([trial.params, *finished], ranges)
    return tried.issuperset(np.ndindex(*(int(count_values(d)) for d in ranges.values())))
