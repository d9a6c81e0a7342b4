"""The Gaussian mechanism, with its noise shared among sites, and what it costs.

A total with noise multiplier z costs each person in it 1 / z**2. Such costs add up to that of a
single Gaussian mechanism (Dong et al. 2022), whose exact epsilon `dp-accounting` gives.
"""

import math
import os
from typing import NamedTuple

import numpy as np

from fedflock.arrays import Arrays, Floats
from fedflock.federation.remote.letters import Terms


class Bounded(NamedTuple):
    """A sum over people, to which nobody gave more than a known amount."""

    arrays: Arrays
    bounds: dict[str, float]
    """For each array, the largest Euclidean norm of one person's part."""
    people: list[str]


def epsilon_of(cost: float, delta: float) -> float:
    from dp_accounting import get_epsilon_gaussian

    return float(get_epsilon_gaussian(cost**-0.5, delta)) if cost else 0.0


def multiplier_for(epsilon: float, delta: float, totals: int) -> float:
    """The noise at which a person can be in so many totals, with a margin for rounding."""
    from dp_accounting import get_sigma_gaussian

    return 1.0001 * float(get_sigma_gaussian(epsilon, delta)) * math.sqrt(totals)


def sharers(terms: Terms, cells: tuple[int, ...]) -> int:
    """The fewest sites whose noise any reply is seen with."""
    return terms.sites_needed(cells) if terms.masked else 1


def deviations(bounded: Bounded, multiplier: float, share: float) -> dict[str, float]:
    """Of `share` of a total's noise. Larger arrays take more of its cost, and so less noise."""
    parts = {name: max(values.size, 1) ** 0.25 for name, values in bounded.arrays.items()}
    scale = multiplier * math.sqrt(share * sum(parts.values()))
    return {name: scale * bounded.bounds[name] / math.sqrt(part) for name, part in parts.items()}


def add_noise(bounded: Bounded, multiplier: float, share: float) -> Arrays:
    spread = deviations(bounded, multiplier, share)
    return {
        name: np.asarray(values + spread[name] * _normal(values.size).reshape(values.shape))
        for name, values in bounded.arrays.items()
    }


def clipped(values: Floats, bound: float) -> Floats:
    """Values that are not finite count as nothing, as refusing would tell on their person."""
    norm = float(np.linalg.norm(values.astype(float)))
    if not math.isfinite(norm):
        return np.zeros(values.shape)
    return values.astype(float) * (bound / max(norm, bound))


def _normal(count: int) -> Floats:
    """From the operating system's randomness, never from a seed."""
    from scipy.special import ndtri

    return ndtri(((np.frombuffer(os.urandom(8 * count), np.uint64) >> 12) + 0.5) / 2**52)
