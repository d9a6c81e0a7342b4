"""A CSV of `path,label`, with optional `subject`, `site` and `split`."""

import os
from collections import defaultdict
from pathlib import Path

from fedflock.data.catalogue import Catalogue, Part, Sample, Skipped
from fedflock.data.listing import format_problem
from fedflock.data.names import fold, part_named
from fedflock.data.tables import Row, Table, open_table
from fedflock.errors import FedflockError

_SPELLINGS = {
    "path": ("file", "filename", "file_name", "filepath", "file_path", "image", "image_path"),
    "label": ("class",),
    "subject": ("subject_id", "person", "person_id", "participant", "participant_id"),
    "site": ("site_id",),
    "split": (),
}
_ALIASES = {alias: column for column, aliases in _SPELLINGS.items() for alias in aliases}


def open_manifest(path: Path) -> Table:
    return open_table(path, ("path", "label"), _ALIASES)


def read_manifest(table: Table) -> Catalogue:
    folder = str(table.path.parent)
    mentions: defaultdict[str, list[tuple[int, Sample]]] = defaultdict(list)
    skipped: list[Skipped] = []
    for row in table.rows():
        cells = row.cells
        path = os.path.normpath(os.path.join(folder, cells["path"].replace("\\", "/")))  # noqa: PTH118
        if problem := _problem(row, path):
            skipped.append(_skip(table, row.line, cells["path"], problem))
            continue
        subject, site = (fold(cells.get(column, "")) or None for column in ("subject", "site"))
        sample = Sample(path, fold(cells["label"]), subject, site, _part(table, row))
        mentions[path].append((row.line, sample))

    samples: list[Sample] = []
    for path in sorted(mentions):
        (first_line, first), *repeats = mentions[path]
        if all(sample == first for _, sample in repeats):
            samples.append(first)
            left_out, reason = repeats, f"repeats line {first_line}"
        else:
            left_out, reason = mentions[path], "listed more than once, with different values"
        skipped += (
            _skip(table, line, path.removeprefix(folder + os.sep), reason) for line, _ in left_out
        )

    unused = [column for column in table.columns if column and column not in _SPELLINGS]
    notes = [f"These columns of the manifest are not used: {', '.join(unused)}."] if unused else []
    return Catalogue(table.path.parent, f"manifest {table.path.name}", samples, skipped, notes)


def _skip(table: Table, line: int, name: str, reason: str) -> Skipped:
    return Skipped(name, f"{reason} (line {line})") if name else Skipped(table.where(line), reason)


def _problem(row: Row, path: str) -> str | None:
    if row.overflows:
        return "more cells than the header; quote values that hold the delimiter"
    if not row.cells["path"]:
        return "no path"
    if not os.path.isfile(path):  # noqa: PTH113
        return "file not found; paths are relative to the manifest"
    if not row.cells["label"]:
        return "no label"
    return format_problem(path)


def _part(table: Table, row: Row) -> Part | None:
    split = row.cells.get("split", "")
    part = part_named(split)
    if split and not part:
        raise FedflockError(
            f"{table.where(row.line)} has the split {split!r}: use train, val or test."
        )
    return part
