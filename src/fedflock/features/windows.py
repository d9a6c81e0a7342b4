"""Conditioned signals -> the features of the window that ends at a given second.

Each is a function of the last `MEMORY` seconds only: not of the future, nor of the time elapsed.
"""

import warnings
from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from fedflock.arrays import Floats, Integers
from fedflock.records import Record

MEMORY = 1800
MAX_CHANNELS = 64

_BASELINES = (120, 420, MEMORY)
_BASELINE_STEP = 5
_WINDOWS_AT_ONCE = 2048

Series = dict[str, Floats]
"""A value for each second from the start, or NaN."""


def series_names(channels: tuple[str, ...]) -> tuple[str, ...]:
    return (*channels, "ibi_change") if "ibi" in channels else channels


class Windowing(Record):
    channels: tuple[str, ...] = Field(min_length=1, max_length=MAX_CHANNELS)
    window: int = Field(ge=2, le=600)
    """In seconds."""
    features: Literal["rich", "paper"] = "rich"

    def __str__(self) -> str:
        return f"{self.width} features of {', '.join(self.channels)}, in {self.window} s windows"

    @property
    def width(self) -> int:
        return int(self({}, np.zeros(0, int)).shape[1])

    def __call__(self, series: Series, ends: Integers) -> Floats:
        """A row for each of `ends`, which index the series. NaN where a sensor was silent."""
        names, length = series_names(self.channels), int(ends.max(initial=0)) + 1
        padded = np.full((len(names), MEMORY + length), np.nan)
        for row, name in zip(padded, names, strict=True):
            values = series.get(name, row[:0])[:length]
            row[MEMORY : MEMORY + len(values)] = values
        parts = np.array_split(ends + MEMORY, len(ends) // _WINDOWS_AT_ONCE + 1)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", RuntimeWarning)  # Of windows that are all gaps.
            rows = [np.column_stack(list(self._describe(padded, part))) for part in parts]
        return np.concatenate(rows).clip(-1e38, 1e38).astype(np.float32)

    def _describe(self, padded: Floats, ends: Integers) -> Iterator[Floats]:
        for name, values in zip(series_names(self.channels), padded, strict=True):
            window = values[ends[:, None] + np.arange(1 - self.window, 1)]
            if self.features == "paper":
                yield from _paper(name, window)
            else:
                past = values[ends[:, None] - np.arange(0, MEMORY, _BASELINE_STEP)]
                yield from _rich(name, window, past)


def _paper(name: str, window: Floats) -> Iterator[Floats]:
    """FedMultiEmo's eqs. 8 to 10; other channels as temperature. Trees need no z-score."""
    if name == "hr":
        yield np.nanmean(np.abs(np.diff(window)), axis=1)
    elif name == "eda":
        yield np.nanmax(window, axis=1)
    else:
        yield np.nanmax(window, axis=1) - np.nanmin(window, axis=1)


def _rich(name: str, window: Floats, past: Floats) -> Iterator[Floats]:
    """`past` runs backwards from the window's end: the person's own baseline."""
    if name == "eda":  # People's levels differ by factors, and so do their responses.
        window, past = (np.log(np.maximum(each, 0) + 0.05) for each in (window, past))
    level, steps = np.nanmean(window, axis=1), np.diff(window)
    yield level
    yield np.nanmean(steps, axis=1)
    if name.startswith("ibi"):  # Beats go unmeasured when a person moves or speaks.
        yield np.isnan(window).mean(axis=1)
    yield np.nanstd(window, axis=1)
    yield np.nanmean(np.maximum(steps, 0), axis=1)
    yield np.nanstd(steps, axis=1)
    for seconds in _BASELINES:
        baseline = past[:, : seconds // _BASELINE_STEP]
        yield level - np.nanmean(baseline, axis=1)
        below = (baseline < level[:, None]).sum(axis=1) / (~np.isnan(baseline)).sum(axis=1)
        yield np.where(np.isnan(level), np.nan, below)
