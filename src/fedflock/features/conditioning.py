"""Samples at any rate -> one clean value a second, from the past alone.

Training feeds it a whole recording and a live stream a little at a time, with the same result.
"""

import math

import numpy as np
from scipy import signal

from fedflock.arrays import Floats
from fedflock.data.recordings import Channel, Recording
from fedflock.features.windows import Series, series_names

_TICKS = 4
"""A second."""
_LOW_PASS = signal.butter(4, 0.5, fs=_TICKS, output="sos")
_AVERAGE = np.full(5, 1 / 5)
_PLAUSIBLE = {"hr": (25, 250), "eda": (1e-3, 1e5), "temp": (10, 115), "ibi": (0.25, 2.5)}
_HOLD_SECONDS = 10
_BEAT_HOLD_SECONDS = 2
_BEAT_TOLERANCE = 0.05


class Smoother:
    """One channel's Butterworth filter and moving average. NaN where the sensor was silent."""

    def __init__(self, hold: float) -> None:
        self._hold = hold * _TICKS
        self.second = 0
        self._last = (-np.inf, np.nan)
        self._first = np.nan
        self._filtering, self._averaging = np.zeros((len(_LOW_PASS), 2)), np.zeros(4)

    def __call__(self, samples: Channel, until: int) -> Floats:
        """The seconds not yet given, up to `until`. `samples` are those that fall in them."""
        ticks = np.arange(_TICKS * (self.second - 1), _TICKS * until) + 1
        self.second = until + 1
        places = np.maximum(np.ceil(samples.times * _TICKS).astype(int) - ticks[0], 0)
        counts = np.bincount(places, minlength=len(ticks))
        filled = np.flatnonzero(counts)
        means = np.bincount(places, samples.values, len(ticks))[filled] / counts[filled]
        known_at, known = np.append(self._last[0], ticks[filled]), np.append(self._last[1], means)
        latest = np.searchsorted(known_at, ticks, "right") - 1
        self._last = known_at[-1], known[-1]
        if np.isnan(self._first) and len(means):
            self._first = means[0]
        # Filtered about the first value, so that the filter starts settled and shows no warm-up.
        held = np.nan_to_num(known[latest] - self._first)
        filtered, self._filtering = signal.sosfilt(_LOW_PASS, held, zi=self._filtering)
        whole = slice(_TICKS - 1, None, _TICKS)
        smooth, self._averaging = signal.lfilter(_AVERAGE, 1, filtered[whole], zi=self._averaging)
        is_fresh = (ticks - known_at[latest])[whole] <= self._hold
        return np.where(is_fresh, smooth + self._first, np.nan)


class Conditioner:
    """All channels. Beat intervals also give `ibi_change`, from one beat to the very next."""

    def __init__(self, channels: tuple[str, ...]) -> None:
        self._smoothers = {
            name: Smoother(_BEAT_HOLD_SECONDS if name.startswith("ibi") else _HOLD_SECONDS)
            for name in series_names(channels)
        }
        self._last_beat = (np.nan, np.nan)

    def __call__(self, recording: Recording, until: int) -> Series:
        """The seconds up to `until`, from the samples since the last call."""
        clean = {name: _plausible(name, recording.get(name), until) for name in self._smoothers}
        if "ibi" in clean:
            times, beats = map(np.append, self._last_beat, clean["ibi"])
            self._last_beat = times[-1], beats[-1]
            is_next = np.abs(np.diff(times) - beats[1:]) < _BEAT_TOLERANCE
            clean["ibi_change"] = Channel(times[1:][is_next], np.abs(np.diff(beats))[is_next])
        return {name: self._smoothers[name](clean[name], until) for name in clean}

    def skip_to(self, second: int) -> None:
        for smoother in self._smoothers.values():
            smoother.second = second


def condition(recording: Recording) -> Series:
    until = math.ceil(max((channel.times[-1] for channel in recording.values()), default=0))
    return Conditioner(tuple(recording))(recording, until)


def _plausible(name: str, channel: Channel | None, until: int) -> Channel:
    """Sensors write zeros, or hundreds of degrees, when they lose contact."""
    times, values = channel or (np.zeros(0), np.zeros(0))
    low, high = _PLAUSIBLE.get(name, (-np.inf, np.inf))
    kept = (values > low) & (values < high) & (times <= until)
    return Channel(times[kept], values[kept])
