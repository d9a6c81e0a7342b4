"""A CSV of `path,label`, with optional `subject`, `site` and `split`."""

import os
import re
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

from fedflock.data.catalogue import Catalogue, Part, Sample, Skipped
from fedflock.data.listing import format_problem
from fedflock.data.names import CONTROL, fold, part_named
from fedflock.data.tables import Row, Table, open_table
from fedflock.errors import FedflockError

_SPELLINGS = {
    "path": ("file", "filename", "file_name", "filepath", "file_path", "image", "image_path"),
    "label": ("class", "emotion", "expression"),
    "subject": ("subject_id", "person", "person_id", "participant", "participant_id"),
    "site": ("site_id",),
    "split": (),
}
ALIASES = {alias: column for column, aliases in _SPELLINGS.items() for alias in aliases}
_NAMED = ("label", "subject", "site")
# What spreadsheets and data frames write for a gap. `NA` and `Nan` can be people.
_GAP = re.compile(r"nan|NaN|NULL|<NA>|(?i:#?n/a|#[a-z/0]+[!?])")
_FLOAT = re.compile(r"-?\d+\.0+|-?\d(\.\d+)?e\+\d\d")


def open_manifest(path: Path) -> Table:
    return open_table(path, ("path", "label"), ALIASES)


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
        label, subject, site = (name_in(row, column) for column in _NAMED)
        sample = Sample(path, label, subject or None, site or None, part_in(table, row))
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
    if any(sample.subject == "na" for sample in samples):
        notes.append("The subject NA is read as one person; leave the cell empty where unknown.")
    return Catalogue(table.path.parent, f"manifest {table.path.name}", samples, skipped, notes)


def name_in(row: Row, column: str) -> str:
    """Fold a cell, giving "" for a gap and `12` for `12.0`, so that one person stays one."""
    cell = row.cells.get(column, "")
    if _GAP.fullmatch(cell) or (cell == "NA" and column in ("label", "split")):
        return ""
    name = fold(cell)
    if _FLOAT.fullmatch(name) and (number := Decimal(name)) == int(number):
        return str(int(number))
    return name


def _skip(table: Table, line: int, name: str, reason: str) -> Skipped:
    return Skipped(name, f"{reason} (line {line})") if name else Skipped(table.where(line), reason)


def _problem(row: Row, path: str) -> str | None:
    if row.overflows:
        return "more cells than the header; quote values that hold the delimiter"
    if not row.cells["path"]:
        return "no path"
    if not os.path.isfile(path):  # noqa: PTH113
        return "file not found; paths are relative to the manifest"
    if not name_in(row, "label"):
        return "no label"
    if any(CONTROL.search(name_in(row, column)) for column in _NAMED):
        return "a control character in the label, subject or site"
    return format_problem(path)


def part_in(table: Table, row: Row) -> Part | None:
    split = name_in(row, "split")
    part = part_named(split)
    if split and not part:
        raise FedflockError(
            f"{table.where(row.line)} has the split {split!r}: use train, val or test."
        )
    return part
