"""Every search method by name."""

import inspect
import secrets
from functools import partial
from typing import Any

from optuna.samplers import BaseSampler, CmaEsSampler, RandomSampler, TPESampler

from fedflock.errors import unknown_name
from fedflock.search.bridge import SwarmSampler
from fedflock.search.grid import FittedGridSampler
from fedflock.search.reseeding import ReseededSampler
from fedflock.search.swarms import SWARMS, method
from fedflock.search.swarms.catalogue import check_options
from fedflock.search.swarms.rule import check_count

_OPTUNA: dict[str, type[BaseSampler]] = {
    "tpe": TPESampler,
    "cmaes": CmaEsSampler,
    "random": RandomSampler,
}
SAMPLERS = (*SWARMS, *_OPTUNA, "grid")


def sampler(name: str, trials: int = 100, seed: int | None = None, **options: Any) -> BaseSampler:
    """An Optuna sampler for a study with one objective.

    Args:
        name: One of `SAMPLERS`.
        trials: How many trials the study will have in all. It sets the population, the
            schedules and the grid's levels; running more or fewer is allowed. A space with no
            continuous range is tried without repeats, and `study.optimize` ends once it is spent.
        seed: Fixes the trials of a sequential study, even one that is stopped and resumed.
        options: A swarm's constants, such as `population`, or the keywords of Optuna's sampler.
    """
    if name not in SAMPLERS:
        raise unknown_name("search method", str(name), SAMPLERS)
    seed = secrets.randbits(63) if seed is None else seed
    check_count("trials", trials, 1)
    check_count("seed", seed, 0)
    if name in SWARMS:
        return SwarmSampler(method(name, **options), trials, seed)
    if name == "grid":
        check_options(name, options, ())
        return FittedGridSampler(trials, seed)
    check_options(name, options, inspect.signature(_OPTUNA[name]).parameters.keys() - {"seed"})
    defaults: dict[str, dict[str, Any]] = {
        # Optuna's ten random trials would be all or most of a small budget.
        "tpe": {"n_startup_trials": min(max(trials // 3, 3), 10)},
        "cmaes": {"warn_independent_sampling": False},
    }
    return ReseededSampler(partial(_OPTUNA[name], **defaults.get(name, {}) | options), trials, seed)
