"""From the run's settings and the sites' policies to terms that suit all, or a reason why not."""

import math
from collections.abc import Mapping
from typing import Any

from fedflock.data.overview import Overview
from fedflock.errors import FedflockError
from fedflock.federation.privacy.policy import Policy
from fedflock.records import unless_auto
from fedflock.search.spaces import extremes
from fedflock.settings import Settings, with_values
from fedflock.settings.defaults import decide
from fedflock.settings.sources import given_values, value_of

PRIVATE_LEARNERS = ("head", "network")
_PENALTY_UNDER_NOISE = 0.3


def fewest_sites(settings: Settings) -> int:
    chosen = settings.federation
    return max(unless_auto(chosen.quorum, 1), 2 if chosen.mode == "masked" else 1)


def check_mode(settings: Settings) -> None:
    strategies, focuses = (_possible(settings, f"server.{key}") for key in ("strategy", "focus"))
    weighs_by_loss = "caviar" in strategies and focuses != {0}
    needs_single_replies = {
        "server.aggregate": _possible(settings, "server.aggregate") != {"mean"},
        # Two sums of the same updates with other weights could be solved for single ones.
        "A search among CAViaR's weightings": weighs_by_loss and len(strategies) * len(focuses) > 1,
        "federation.compression": settings.federation.compression != "none",
        "forest.pooled": settings.forest.pooled,
        "search.scope=site": settings.search.scope == "site",
    }
    for setting, is_set in needs_single_replies.items():
        if is_set and settings.federation.mode == "masked":
            raise FedflockError(
                f"{setting} needs single sites' updates, which are masked: drop it, "
                "or set federation.mode=inspected, which each site must allow."
            )
    if settings.split == "site":
        raise FedflockError(
            "Real sites are held out by name: use --set federation.evaluate=NAME, not --split site."
        )
    if settings.privacy.epsilon != "none" and settings.search.scope == "site":
        raise FedflockError("search.scope=site has no privacy accounting: drop one or the other.")
    if settings.privacy.epsilon != "none" and weighs_by_loss:
        raise FedflockError(
            "CAViaR's weights depend on everyone at a site at once, which no noise would cover: "
            "set server.focus=0, or drop privacy.epsilon."
        )


def _possible(settings: Settings, key: str) -> set[Any]:
    """The ends of a setting's range or its choices, if it is searched, with its own value."""
    own = value_of(settings, key)
    return {own, *extremes(unless_auto(settings.search.space, {}).get(key, [own]))}


def quorum(settings: Settings, training: Mapping[str, Policy]) -> int:
    """Most of the sites that a round asks, unless the settings or a site's policy want more."""
    chosen, count = settings.federation, len(training)
    asked = max(1, round(settings.server.fraction * count))
    needed = max(unless_auto(chosen.quorum, asked // 2 + 1), fewest_sites(settings))
    if chosen.mode == "masked":
        needed = max([needed, *(policy.min_sites for policy in training.values())])
    if needed > asked:
        remedy = "add sites" if needed > count else "raise server.fraction"
        raise FedflockError(
            f"federation.quorum and the sites' policy.min_sites need {needed} sites in a round, "
            f"and only {asked} would train: {remedy}."
        )
    return needed


def check_policies(settings: Settings, policies: Mapping[str, Policy]) -> None:
    """The sites would refuse anyway; this says why sooner."""
    for site, policy in policies.items():
        if settings.federation.mode == "inspected" and not policy.inspected:
            raise FedflockError(
                f"Site {site} does not allow inspected mode: stay masked, "
                "or ask it to join with --set policy.inspected=true."
            )
        epsilon = math.inf if settings.privacy.epsilon == "none" else settings.privacy.epsilon
        if policy.epsilon != "none" and epsilon > policy.epsilon:
            raise FedflockError(
                f"Site {site} requires differential privacy: "
                f"set privacy.epsilon to {policy.epsilon:g} or less."
            )


def fit_to_sites(settings: Settings, data: Overview) -> Settings:
    """Decide the settings. Under differential privacy, the defaults ask for few totals."""
    settings = with_values(settings, {"sites": data.sites})
    usual, given = decide(settings, data), given_values(settings)
    if settings.privacy.epsilon == "none":
        return usual
    if usual.learner not in PRIVATE_LEARNERS:
        raise FedflockError(
            f"The {usual.learner} learner has no differential privacy: drop privacy.epsilon."
        )
    if usual.split == "sample" and data.people:
        raise FedflockError("Privacy is counted for each person: drop --split sample.")
    per_person = math.ceil(data.samples / (data.people or data.samples))
    changes: dict[str, Any] = {"folds": 1, "privacy.images_per_person": per_person}
    if usual.learner == "head":
        changes["head.backbones"] = usual.head.backbones[-1:]
        changes["head.penalty"] = _PENALTY_UNDER_NOISE
    if settings.search.trials == "auto":  # Noise swamps the differences between trials.
        changes["search.method"] = "none"
    open_ = {key: value for key, value in changes.items() if given.get(key, "auto") == "auto"}
    # What a site gets alone depends on everyone there at once, so no noise would cover it.
    return decide(with_values(settings, open_ | {"alone": 0}), data)
