"""Sensor readings in order of time: from a recording, or as lines `[TIME,]CHANNEL,VALUE`."""

import heapq
import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fedflock.data.recordings import MAX_SECONDS, channel_name, read_recording
from fedflock.errors import FedflockError
from fedflock.inference.live.video import STANDARD_INPUT
from fedflock.progress import Progress

_LONGEST_LINE = 256
_SEPARATOR = re.compile(r"\s*,\s*|\s+")
_HEADER = re.compile(r"\w+\W+channel\W+value", re.IGNORECASE)
_RESTART_S = 5.0
"""A channel's clock that goes back by more than this has restarted."""
_PATIENCE_S = 30
_COMPLAINTS = 5


class Reading(NamedTuple):
    time_s: float
    """From the first reading."""
    channel: str
    value: float


def is_stream(source: str) -> bool:
    """Whether readings arrive when they will: on standard input, a pipe or a serial port."""
    return source == STANDARD_INPUT or not (Path(source).is_file() or Path(source).is_dir())


def readings(source: str, channels: Sequence[str], progress: Progress) -> Iterator[Reading]:
    """Those of `channels` alone. It is an error if the source ends without any."""
    is_lines = is_stream(source) or _holds_lines(source)
    found = _parse(_lines(source), channels, progress) if is_lines else _recorded(source, channels)
    unheard, is_told = set(channels), False
    for reading in found:
        unheard.discard(reading.channel)
        if unheard and not is_told and reading.time_s > _PATIENCE_S:
            progress.say(f"No {', '.join(sorted(unheard))} so far: the answers are less reliable.")
            is_told = True
        yield reading
    if len(unheard) == len(channels):
        raise FedflockError(
            f"No reading of {', '.join(channels)} came from "
            f"{'standard input' if source == STANDARD_INPUT else source}: "
            f"send lines such as 12.5,{channels[0]},71."
        )


def _recorded(source: str, channels: Sequence[str]) -> Iterator[Reading]:
    def of(name: str, times: Iterable[float], values: Iterable[float]) -> Iterator[Reading]:
        return (Reading(float(t), name, float(v)) for t, v in zip(times, values, strict=True))

    recording = read_recording(Path(source))
    wanted = (of(name, c.times, c.values) for name, c in recording.items() if name in channels)
    return heapq.merge(*wanted)


def _holds_lines(source: str) -> bool:
    """Rather than a table with a column for each channel."""
    if Path(source).is_dir():
        return False
    for _, line in zip(range(20), _lines(source), strict=False):
        if _HEADER.fullmatch(line) or _fields(line):
            return True
    return False


def _lines(source: str) -> Iterator[str]:
    # Not through sys.stdin, whose lock a waiting thread would hold as Python exits.
    is_input = source == STANDARD_INPUT
    with open(
        0 if is_input else source, encoding="utf-8-sig", errors="replace", closefd=not is_input
    ) as file:
        is_whole = True
        for part in iter(partial(file.readline, _LONGEST_LINE), ""):
            if is_whole and (line := part.strip()) and not line.startswith("#"):
                yield line
            is_whole = part.endswith("\n")


def _fields(line: str) -> tuple[float | None, str, float] | None:
    try:
        *stamps, channel, value = _SEPARATOR.split(line)
        numbers = [float(number) for number in (*stamps, value)]
    except ValueError:
        return None
    if len(stamps) > 1 or not channel[:1].isalpha() or not all(map(math.isfinite, numbers)):
        return None
    return numbers[0] if stamps else None, channel, numbers[-1]


def _parse(lines: Iterable[str], channels: Sequence[str], progress: Progress) -> Iterator[Reading]:
    complaints: set[str] = set()

    def complain(message: str) -> None:
        if message not in complaints and len(complaints) < _COMPLAINTS:
            complaints.add(message)
            progress.say(message)

    origin: float | None = None
    latest: dict[str, float] = {}
    for line in lines:
        if (fields := _fields(line)) is None:
            if not _HEADER.fullmatch(line):
                complain(f"Skipping {line[:40]!r}, which is not TIME,CHANNEL,VALUE.")
            continue
        stamp, spelling, value = fields
        stamp = time.time() if stamp is None else stamp
        origin = stamp if origin is None else origin
        if (channel := channel_name(spelling)) not in channels:
            complain(f"Skipping {spelling[:40]!r}: the model reads {', '.join(channels)}.")
            continue
        behind_s = latest.get(channel, -math.inf) - (stamp - origin)
        newest_s = max(latest.values(), default=0.0)
        if behind_s > _RESTART_S or abs(stamp - origin - newest_s) > MAX_SECONDS:
            complain("The readings' clock jumped, so time carries on from where it was.")
            origin = stamp - newest_s
        elif behind_s > 0:
            complain(f"Skipping readings of {channel} that come out of order.")
            continue
        latest[channel] = max(stamp - origin, latest.get(channel, -math.inf))
        yield Reading(latest[channel], channel, value)
