"""Bin edges that all sites share, found from summed counts: no site sends a value of its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fedflock.arrays import Arrays, Floats
from fedflock.data.splits import Cells
from fedflock.features.vectors import Vectoriser
from fedflock.federation.seam import Request
from fedflock.learners.forest.requests import EDGES, CountValues

Ask = Callable[[Request], Arrays]

_POWERS = 2.0 ** np.arange(-40, 128)
_FIRST_KNOTS = np.concatenate([-_POWERS[::-1], [0], _POWERS]).astype(np.float32)
_LEVELS = np.linspace(0, 1, 128)
_REFINEMENTS = 2


class Distribution(NamedTuple):
    """Each feature's count of values at or below each knot."""

    knots: Floats
    below: Floats


def measure(ask: Ask, vectoriser: Vectoriser, cells: Cells) -> Distribution:
    """Start from powers of two, then put knots wherever the counts so far say the values are."""

    def count(edges: Floats) -> Floats:
        return ask(CountValues(vectoriser=vectoriser, cells=cells, arrays={"edges": edges}))[
            "below"
        ]

    knots = np.tile(_FIRST_KNOTS, (vectoriser.width, 1))
    below = count(knots)
    for _ in range(_REFINEMENTS):
        finer = np.array([_quantiles(*pair) for pair in zip(knots, below, strict=True)], np.float32)
        knots = np.sort(np.hstack([knots, finer]))
        below = np.sort(np.hstack([below, count(finer)]))
    return Distribution(knots, below)


def edges_of(parts: Sequence[Distribution]) -> Floats:
    """(features, EDGES): quantiles of the parts together. The last edge parts values from gaps."""
    edges = []
    for place, knots in enumerate(np.sort(np.hstack([part.knots for part in parts]))):
        # Counts known to lie below, with no interpolation: a common value stays below its edge.
        below = sum(
            np.append(0, part.below[place])[np.searchsorted(part.knots[place], knots, "right")]
            for part in parts
        )
        levels = np.arange(1, EDGES) / EDGES * np.max(below)
        edges.append([*knots[np.searchsorted(below, levels)], _FIRST_KNOTS[-1]])
    return np.array(edges, np.float32)


def _quantiles(knots: Floats, below: Floats) -> Floats:
    return np.interp(0.5 + _LEVELS * max(below[-1] - 1, 0), below, knots)
