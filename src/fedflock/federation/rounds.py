"""One round of training: sample sites, sum their weighted updates, apply the strategy."""

from collections.abc import Sequence

import numpy as np

from fedflock.arrays import Arrays
from fedflock.federation.robust import robust_total
from fedflock.federation.seam import Federation, Request
from fedflock.federation.strategies import STRATEGIES, ServerSettings


def sample_sites(sites: Sequence[int], fraction: float, seed: Sequence[int]) -> list[int]:
    count = max(1, round(fraction * len(sites)))
    return sorted(np.random.default_rng(seed).choice(sites, count, replace=False).tolist())


def run_round(
    federation: Federation,
    state: Arrays,
    request: Request,
    settings: ServerSettings,
    sites: Sequence[int] | None,
) -> tuple[Arrays, Arrays]:
    """The next state, and the total of the replies.

    Each site answers with its `samples`, and its `loss` and `update` multiplied by that count.
    If it gives a `weight`, that multiplies the update instead.
    """
    with np.errstate(all="ignore"):  # A diverged trial is told by its result, not by warnings.
        if settings.aggregate == "mean":
            total = federation.total(request, sites)
        else:
            share = 0.5 if settings.aggregate == "median" else settings.trim
            total = robust_total(federation.each(request, sites), share)
        samples = float(total["samples"])
        if not samples:
            return state, total
        weight = float(total.get("weight", samples))
        update = (total["update"] / weight).astype(np.float32, copy=False)
        loss = float(total.get("loss", 0)) / samples
        facts = {"total_weight": np.array(weight), "mean_loss": np.array(loss)}
        return STRATEGIES[settings.strategy](state | facts, update, settings), total
