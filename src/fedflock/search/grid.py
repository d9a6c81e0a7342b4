"""Grid search that learns its ranges from the study and fits its levels to the budget.

Optuna's `GridSampler` needs every level in advance, and raises under ask and tell once it is done.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from fedflock.search.coordinates import bounds, count_values, decode, encode
from fedflock.search.history import HistorySampler, Ranges, earlier_trials

Point = dict[str, float]

GOLDEN_SECTION = (math.sqrt(5) - 1) / 2
# Conditional parameters make many points equal, so the hunt for a new one needs an end.
CANDIDATES_PER_TRIAL = 50


class FittedGridSampler(HistorySampler):
    """Visits the finest grid that fits the budget, then finer ones; repeats only after those."""

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Ranges
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        visited, claimed = _survey(earlier_trials(study, trial), search_space)
        candidates = _points(search_space, self._trials)
        tried = []
        for point in itertools.islice(candidates, CANDIDATES_PER_TRIAL * (trial.number + 1)):
            tried.append(point)
            if not any(tuple(map(point.get, names)) in seen for names, seen in visited.items()):
                if not claimed:
                    break
                claimed -= 1
                visited[tuple(point)].add(tuple(point.values()))
        else:
            point = tried[trial.number % len(tried)]
        return {name: search_space[name].to_external_repr(point[name]) for name in point}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Before the grid is known, take a level that every grid has."""
        levels = _levels(param_distribution, _fewest_levels(param_distribution))
        level = levels[self._rng(trial, param_name).integers(len(levels))]
        return param_distribution.to_external_repr(level)


def _survey(
    trials: list[FrozenTrial], ranges: Ranges
) -> tuple[defaultdict[tuple[str, ...], set[tuple[float, ...]]], int]:
    """The values tried for each set of names, and how many trials are still choosing theirs."""
    visited: defaultdict[tuple[str, ...], set[tuple[float, ...]]] = defaultdict(set)
    choosing = 0
    for trial in trials:
        names = tuple(name for name in ranges if name in trial.params)
        ran = trial.state in (TrialState.COMPLETE, TrialState.PRUNED)
        if len(names) == len(ranges) or (names and ran):
            visited[names].add(tuple(ranges[n].to_internal_repr(trial.params[n]) for n in names))
        elif trial.state == TrialState.RUNNING:
            choosing += 1
    return visited, choosing


def _points(ranges: Ranges, budget: int) -> Iterator[Point]:
    """The fitted grid, then grids with a new level between each two, until the ranges run out."""
    most = {name: count_values(distribution) for name, distribution in ranges.items()}
    counts = {name: _fewest_levels(distribution) for name, distribution in ranges.items()}
    while growable := [
        name
        for name, count in counts.items()
        if count < most[name] and math.prod(counts.values()) // count * (count + 1) <= budget
    ]:
        counts[min(growable, key=counts.__getitem__)] += 1
    while True:
        yield from _scattered({name: _levels(ranges[name], counts[name]) for name in ranges})
        if counts == most:
            return
        counts = {name: int(min(2 * count - 1, most[name])) for name, count in counts.items()}


def _fewest_levels(distribution: BaseDistribution) -> int:
    return len(distribution.choices) if isinstance(distribution, CategoricalDistribution) else 2


def _levels(distribution: BaseDistribution, count: int) -> list[float]:
    """Up to `count` values, evenly spaced on the range's scale, from one end to the other."""
    low, high, step, _ = bounds(distribution)
    if count == count_values(distribution):
        return [*(low + index * step for index in range(count - 1)), high]
    start, end = encode(distribution, low), encode(distribution, high)
    shares = (index / (count - 1) for index in range(1, count - 1))
    inner = (decode(distribution, start + share * (end - start)) for share in shares)
    return list(dict.fromkeys([low, *inner, high]))


def _scattered(levels: dict[str, list[float]]) -> Iterator[Point]:
    """Each point once, in an order that varies every parameter even if it is cut short."""
    size = math.prod(map(len, levels.values()))
    stride = size * round(GOLDEN_SECTION * 2**53) >> 53
    while math.gcd(stride, size) != 1:
        stride += 1
    for visit in range(size):
        index, point = visit * stride % size, {}
        for name, values in levels.items():
            index, level = divmod(index, len(values))
            point[name] = values[level]
        yield point
