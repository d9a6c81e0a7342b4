"""Labels for signals: spans of time in `labels.csv`, or moments in a manifest of faces."""

import math
import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.listing import list_folder
from fedflock.data.manifest import ALIASES, name_in, part_in
from fedflock.data.names import fold
from fedflock.data.numbers import NotANumber
from fedflock.data.recordings import MAX_SECONDS, find_recordings
from fedflock.data.tables import Row, Table, open_table
from fedflock.errors import FedflockError

STRIDE = 5
"""Seconds from one window's end to the next."""

_SETTLING_SECONDS = 30
_ALIASES = ALIASES | {"start": "start_s", "end": "end_s", "time": "time_s", "stage": "label"}


class _Recordings:
    """Finds the recording that a row names, beside the table, whatever the case."""

    def __init__(self, table: Table) -> None:
        self._root = root = table.path.parent
        self._paths: dict[str, Path] = {}
        inside: defaultdict[str, list[Path]] = defaultdict(list)
        for path in set(find_recordings(list_folder(root))) - {table.path}:
            name = fold(path.relative_to(root).as_posix())
            self._paths |= dict.fromkeys([name, name.removesuffix(path.suffix.lower())], path)
            inside[name.partition("/")[0]].append(path)
        self._paths = {k: paths[0] for k, paths in inside.items() if len(paths) == 1} | self._paths

    def __call__(self, row: Row) -> str | None:
        subject, given = name_in(row, "subject"), row.cells.get("recording", "").replace("\\", "/")
        recording = fold(given).removeprefix("./").rstrip("/")
        names = [f"{subject}/{recording}", recording] if recording else [subject]
        path = next((self._paths[name] for name in names if name in self._paths), None)
        if not path and given and (self._root / given).exists():
            path = self._root / given
        return os.path.normpath(path) if path else None


def open_stages(path: Path) -> Table:
    return open_table(path, ("subject", "label", "start_s", "end_s"), _ALIASES)


def read_stages(table: Table) -> Catalogue:
    """A sample for each window's end, once the body has had a little time to follow the stage."""
    rows, find = list(table.whole_rows()), _Recordings(table)
    try:
        spans = zip(rows, table.numbers(rows, "start_s"), table.numbers(rows, "end_s"), strict=True)
    except NotANumber as error:
        cause = str(error).rpartition(": ")[0]
        raise FedflockError(f"{cause}: give seconds from the recording's first sample.") from None
    samples: dict[tuple[str, int], Sample] = {}
    skipped: list[Skipped] = []
    lengths: defaultdict[str, list[float]] = defaultdict(list)
    taken: defaultdict[str, list[tuple[float, float, str, int]]] = defaultdict(list)
    for row, start, end in spans:
        where, label, recording = table.where(row.line), name_in(row, "label"), find(row)
        if not 0 <= start < end <= MAX_SECONDS:
            raise FedflockError(
                f"{where} runs from {row.cells['start_s']!r} to {row.cells['end_s']!r}: give a "
                "start and a later end, in seconds from the recording's first sample."
            )
        if not (label and recording):
            reason = "no recording of that name beside the labels" if label else "no label"
            skipped.append(Skipped(where, reason))
            continue
        taken[recording].append((start, end, label, row.line))
        lengths[label].append(end - start)
        first = math.ceil(start + min(_SETTLING_SECONDS, (end - start) / 2))
        for second in range(first, math.floor(end) + 1, STRIDE):
            samples[recording, second] = _sample(table, row, recording, recording, second)
    for stages in taken.values():
        _refuse_overlaps(table, sorted(stages))
    return Catalogue(
        table.path.parent,
        f"signals with {table.path.name}",
        [samples[key] for key in sorted(samples)],
        skipped,
        task="signals",
        stage_seconds={label: float(np.quantile(each, 0.25)) for label, each in lengths.items()},
    )


def read_moments(path: Path) -> Catalogue:
    """A manifest whose rows have an image, or a recording and a time, or both."""
    table = open_table(path, ("label", "recording", "time_s"), _ALIASES)
    rows, find = list(table.whole_rows()), _Recordings(table)
    samples: list[Sample] = []
    skipped: list[Skipped] = []
    for row, time in zip(rows, table.numbers(rows, "time_s"), strict=True):
        image = row.cells.get("path", "").replace("\\", "/")
        is_timed = bool(row.cells["recording"]) and not math.isnan(time)
        recording = find(row) if is_timed else None
        if is_timed and not (recording and 0 <= time <= MAX_SECONDS):
            raise FedflockError(
                f"{table.where(row.line)} names second {time:g} of {row.cells['recording']}, which "
                "is not there: paths are relative to the manifest, and times to the first sample."
            )
        if name_in(row, "label"):
            image = image and os.path.normpath(path.parent / image)
            samples.append(_sample(table, row, image, recording, int(time) if is_timed else None))
        else:
            skipped.append(Skipped(table.where(row.line), "no label"))
    return Catalogue(path.parent, f"paired manifest {path.name}", samples, skipped, task="signals")


def _sample(table: Table, row: Row, path: str, recording: str | None, second: int | None) -> Sample:
    label, subject, site = (name_in(row, column) for column in ("label", "subject", "site"))
    part = part_in(table, row)
    return Sample(path, label, subject or None, site or None, part, None, recording, second)


def _refuse_overlaps(table: Table, stages: list[tuple[float, float, str, int]]) -> None:
    _, reach, reaching, reaching_line = stages[0]
    for start, end, label, line in stages[1:]:
        if start < reach - 1 and label != reaching:
            raise FedflockError(
                f"{table.where(line)} overlaps line {reaching_line} with another label: mend the "
                "times, or add a recording column if they are of different recordings."
            )
        if end > reach:
            reach, reaching, reaching_line = end, label, line
