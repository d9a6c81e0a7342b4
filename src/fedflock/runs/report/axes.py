"""Axes that end on round numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Scale = Literal["number", "count", "percent", "share", "loss"]
"""A share runs from 0 to 100%. A loss turns logarithmic where one would flatten all the rest."""

_MOST_STEPS = 5
_WIDE_RATIO = 10


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    is_log: bool = False

    def place(self, value: float) -> float:
        """From 0 at the low end to 100 at the high end."""
        warp = math.log if self.is_log else float
        return 100 * (warp(value) - warp(self.low)) / (warp(self.high) - warp(self.low))


def fit_axis(title: str, values: Sequence[float], scale: Scale = "number") -> Axis:
    if scale == "share":
        return fit_axis(title, (0, 1), "percent")
    low, high = min(values), max(values)
    if scale == "loss" and low > 0 and high > _WIDE_RATIO * low:
        return _log_axis(title, low, high)
    if scale == "count":
        low, high = 0, max(high, 1)
    elif math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-6):
        room = max(abs(high) / 20, 0.01)
        low, high = max(low - room, min(low, 0)), high + room
        high = min(high, 1) if scale == "percent" else high
    step = _round_step(max((high - low) / _MOST_STEPS, 1 if scale == "count" else 0))
    # The slack keeps a rounding error from adding a step.
    steps = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    ticks = {
        n * step: f"{100 * n * step:g}%" if scale == "percent" else f"{n * step:,g}" for n in steps
    }
    return Axis(title, min(ticks), max(ticks), ticks)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(n * power for n in (1, 2, 5, 10) if n * power >= least * (1 - 1e-9))


def _log_axis(title: str, low: float, high: float) -> Axis:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    marks = [n * 10.0**power for power in powers for n in ((1, 3) if len(powers) < 5 else (1,))]
    start = max((mark for mark in marks if mark <= low), default=marks[0])
    end = min((mark for mark in marks if mark >= high), default=marks[-1])
    marks = [mark for mark in marks if start <= mark <= end]
    ticks = {mark: f"{mark:g}" for mark in marks[:: math.ceil(len(marks) / (_MOST_STEPS + 2))]}
    return Axis(f"{title} (log scale)", start, end, ticks, is_log=True)
