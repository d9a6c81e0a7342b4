"""Who is compared, and the settings of each one's runs.

All of them start from one set of decided settings, and change none that bears on the split.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from fedflock.errors import FedflockError, unknown_name
from fedflock.records import unless_auto
from fedflock.search import SAMPLERS, sampler
from fedflock.search.spaces import count_points
from fedflock.search.tuner import DEFAULT_METHOD
from fedflock.settings import Settings, with_values
from fedflock.settings.sources import trains_by_rounds

RANDOM, UNTUNED, POOLED, ALONE = BASELINES = ("random", "untuned", "pooled", "alone")
NO_SEARCH = "none"
"""Unlike the untuned baseline, it keeps the strategy: so it shows what tuning alone adds."""


def parse_methods(methods: str | Iterable[str]) -> list[str]:
    """The searches among these names. The other baselines run whether named or not."""
    given = methods.split(",") if isinstance(methods, str) else methods
    names = [name for name in dict.fromkeys(name.strip().lower() for name in given) if name]
    for name in names:
        if name not in (known := {"auto", NO_SEARCH, *SAMPLERS, *BASELINES}):
            raise unknown_name("search method", name, known)
    return [name for name in names if name not in (UNTUNED, POOLED, ALONE)]


def check_searchable(settings: Settings, methods: Sequence[str]) -> None:
    """Raise now what would otherwise stop the comparison, or void it, many runs in."""
    points = count_points(unless_auto(settings.search.space, {}))
    if settings.search.trials == 1:
        raise FedflockError("One trial is no search, so nothing would differ: raise --trials.")
    if settings.learner != "head" and points == 1:
        raise FedflockError(
            "No setting is left to search, so nothing would differ: give search.space a range."
        )
    for name in methods:
        if name != NO_SEARCH:
            sampler(unless_auto(name, DEFAULT_METHOD), **_options(settings, methods, name))


def run_names(settings: Settings, methods: Sequence[str]) -> list[str]:
    """What is run for each seed. Sites train alone within the first method's run."""
    pooled = [POOLED] if settings.sites != 1 else []
    return list(dict.fromkeys([*methods, RANDOM, UNTUNED, *pooled]))


def run_settings(settings: Settings, methods: Sequence[str], name: str, seed: int) -> Settings:
    search = {UNTUNED: NO_SEARCH, POOLED: methods[0]}.get(name, name)
    values = {
        "seed": seed,
        "alone": settings.alone if name == methods[0] else 0,
        "search.method": search,
        "search.options": _options(settings, methods, search),
    }
    if name == POOLED:
        values |= _pooled(settings)
    elif name == UNTUNED and trains_by_rounds(settings.learner):
        values["server"] = {"strategy": "fedavg", "fraction": settings.server.fraction}
    return with_values(settings, values)


def sampled_share(settings: Settings) -> float:
    """The share of the sites that train in a round."""
    sites = unless_auto(settings.sites, 1)
    return max(1, round(settings.server.fraction * sites)) / sites


def _options(settings: Settings, methods: Sequence[str], name: str) -> dict[str, Any]:
    """They are for the method that the settings name, or else for all that were asked for."""
    own = settings.search.method
    takers = [method for method in methods if method != RANDOM] if own == "auto" else [own]
    return settings.search.options if name in takers else {}


def _pooled(settings: Settings) -> dict[str, Any]:
    """One site with every sample, no server optimiser, and as many passes over the data."""
    values: dict[str, Any] = {"sites": 1, "partition.method": "stratified"}
    if not trains_by_rounds(settings.learner):
        return values
    space = unless_auto(settings.search.space, {})
    rounds = unless_auto(settings.network.rounds, 1) * sampled_share(settings)
    return values | {
        "server": {"strategy": "fedavg"},
        "network.rounds": max(round(rounds), 1),
        "search.scope": "federation",
        "search.space": {key: space[key] for key in space if not key.startswith("server.")},
    }
