"""Wearable recordings: an Empatica E4 export's folder, or one CSV file with a time column."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedflock.arrays import Floats
from fedflock.data.listing import Listing, extension, require_existing
from fedflock.data.names import fold
from fedflock.data.numbers import NotANumber, numbers, seconds
from fedflock.data.tables import TABLE_EXTENSIONS, Table, column_name, open_table, open_text
from fedflock.errors import FedflockError

MAX_SECONDS = 31 * 86_400

_SPELLINGS = {
    "hr": ("heart_rate", "heartrate", "bpm", "pulse"),
    "eda": ("gsr", "skin_conductance", "electrodermal_activity"),
    "temp": ("temperature", "skin_temp", "skin_temperature"),
    "ibi": ("rr", "rr_interval", "inter_beat_interval"),
}
_CHANNELS = {alias: name for name, aliases in _SPELLINGS.items() for alias in (name, *aliases)}
_UNIT = re.compile(r"_*[(\[].*[)\]]$|_(bpm|us|μs|c|s|ms)$")
_TIMES = ("time_s", "time_(s)", "t", "seconds", "timestamp", "datetime", "date_time", "unix_time")
_MILLISECONDS = ("time_ms", "time_(ms)", "timestamp_ms")
# They would give the label or the time away.
_NOT_SIGNALS = re.compile(
    r"|label|class|condition|stage|phase|stress|target|y|subject|person|site|split|recording"
    r"|id|index|row|unnamed.*|elapsed.*|date|time.*"
)
_PADDING = ' ",;\t\r\n'
_TITLE = re.compile(r"#[^\w/].*|[^\d#]{5,}")
_ROWS_AT_ONCE = 20_000
_LONGEST_BEAT_SECONDS = 10


class Channel(NamedTuple):
    times: Floats
    """In order, in seconds from the recording's earliest sample."""
    values: Floats


Recording = dict[str, Channel]


def channel_name(text: str) -> str:
    """`Heart Rate (bpm)` is `hr`. A name that is not one of the four known ones is only folded."""
    name = column_name(text)
    return _CHANNELS.get(_UNIT.sub("", name), name)


def find_recordings(listing: Listing) -> list[Path]:
    """The folders that hold E4 files, and the CSV files outside those, labels aside."""
    tables = [file for file in listing.others if extension(file.name) in TABLE_EXTENSIONS]
    exports = {file.folders for file in tables if _e4_channel(file.name)}
    found = (
        listing.root.joinpath(*file.folders) if file.folders in exports else Path(file.path)
        for file in tables
        if fold(Path(file.name).stem) != "labels"
    )
    return list(dict.fromkeys(found))


def read_recording(place: str | Path) -> Recording:
    require_existing(path := Path(place))
    raw = _read_e4(path) if path.is_dir() else _read_columns(path)
    stamps = np.concatenate([np.zeros(0), *(times for times, _ in raw.values())])
    if np.isnan(stamps).all():
        raise FedflockError(f"{path} holds no signal: give it a time column and some channels.")
    start = np.nanmin(stamps)
    if (length := np.nanmax(stamps) - start) > MAX_SECONDS:
        raise FedflockError(
            f"{path} spans {length / 86_400:,.0f} days and the limit is 31: check that its times "
            "are in seconds and on one clock, or split it."
        )
    recording = {}
    for name, (times, values) in sorted(raw.items()):
        kept = np.flatnonzero(~np.isnan(times + values))
        if len(kept):
            kept = kept[np.argsort(times[kept], kind="stable")]
            recording[name] = Channel((times[kept] - start).round(4), values[kept])
    return recording


def _e4_channel(file_name: str) -> str | None:
    name = fold(Path(file_name).stem)
    return name if name in _SPELLINGS and extension(file_name) == "csv" else None


def _read_e4(folder: Path) -> Recording:
    """A line with the start, then the rate and a value a line; for beats, `offset,interval`."""
    files = {name: path for path in sorted(folder.iterdir()) if (name := _e4_channel(path.name))}
    heads = {name: list(islice(_lines(path), 2)) for name, path in files.items()}
    lines = {name: head for name, head in heads.items() if len(head) > 1}
    # Together, so that the files' dates are all read the same way round.
    firsts = [re.sub(r"(?i)\W*ibi$", "", text[0][1]) for text in lines.values()]
    starts = seconds(firsts, ";", lambda place: f"{files[list(lines)[place]]} line 1")
    for start, name in zip(starts, lines, strict=True):
        if np.isnan(start):
            raise FedflockError(f"{files[name]} should give its start on its first line: mend it.")
    return {
        name: (_e4_beats if name == "ibi" else _e4_series)(files[name], start)
        for start, name in zip(starts, lines, strict=True)
    }


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        lines = ((n, text) for n, line in enumerate(file, 1) if (text := line.strip(_PADDING)))
        yield from dropwhile(lambda line: _TITLE.fullmatch(line[1]), lines)


def _e4_series(path: Path, start: float) -> Channel:
    lines, parts = islice(_lines(path), 1, None), []
    while chunk := list(islice(lines, _ROWS_AT_ONCE)):
        cells = [text for _, text in chunk]
        parts.append(numbers(cells, ";", lambda place: f"{path} line {chunk[place][0]}"))
    column = np.concatenate(parts)
    if not 0 < column[0] <= 10_000:
        raise FedflockError(f"{path} should give its samples a second on its second line: mend it.")
    return Channel(start + np.arange(len(column) - 1) / column[0], column[1:])


def _e4_beats(path: Path, start: float) -> Channel:
    lines, cells = list(islice(_lines(path), 1, None)), []
    for number, text in lines:
        pair = (
            re.split(r'[;\t]|"\s*,|,\s*"', text) if re.search(r'[;\t"]', text) else text.split(",")
        )
        if len(pair) != 2:
            raise FedflockError(
                f"{path} line {number} should hold a time and an interval: mend it."
            )
        cells += [cell.strip(' "') for cell in pair]
    column = numbers(cells, ";", lambda place: f"{path} line {lines[place // 2][0]}")
    return Channel(start + column[::2], column[1::2])


def _read_columns(path: Path) -> Recording:
    table = open_table(path, ["time"], dict.fromkeys((*_TIMES, *_MILLISECONDS), "time"))
    clock = table.spellings[table.columns.index("time")]
    wanted = [c for c in table.columns if not _NOT_SIGNALS.fullmatch(c) and c not in _TIMES]
    stamps, lines, columns = _numeric_columns(table, wanted)
    times = seconds(stamps, table.delimiter, lambda place: table.where(lines[place]))
    if clock in _MILLISECONDS and np.nanmin(times, initial=np.inf) < 1e9:
        times = times / 1000
    recording: Recording = {}
    for column, values in columns.items():
        name, steps = channel_name(column), np.diff(values)
        if name in recording:
            raise FedflockError(f"{path} has more than one {name} column: keep one.")
        if name == "ibi" and np.nanmin(values, initial=np.inf) > _LONGEST_BEAT_SECONDS:
            values = values / 1000
        if name in _SPELLINGS or not ((steps > 0).all() or (steps < 0).all()):  # Else a counter.
            recording[name] = Channel(times, values)
    return recording


def _numeric_columns(
    table: Table, wanted: list[str]
) -> tuple[list[str], list[int], dict[str, Floats]]:
    """A column of text is left out, unless it is named as a known channel."""
    stamps: list[str] = []
    lines: list[int] = []
    parts: dict[str, list[Floats]] = defaultdict(list)
    rows = table.whole_rows()
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        stamps += (row.cells["time"] for row in chunk)
        lines += (row.line for row in chunk)
        for column in list(wanted):
            try:
                parts[column].append(table.numbers(chunk, column))
            except NotANumber:
                if channel_name(column) in _SPELLINGS or table.has_numbers(chunk, column):
                    raise
                wanted.remove(column)
    return stamps, lines, {column: np.concatenate(parts[column]) for column in wanted if stamps}
