"""A CSV file with a row for each sample and a column for each feature."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

import numpy as np
from pydantic import Field

from fedflock.arrays import Floats
from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.manifest import ALIASES, name_in, part_in
from fedflock.data.tables import Row, Table, column_name, open_table
from fedflock.errors import FedflockError, unknown_name
from fedflock.records import Names, Record

MAX_FEATURES = 2000

# Unless asked for by name: they would give the person, the time or the label away.
_NOT_FEATURES = re.compile(
    r"|label|subject|site|split|id|.*_id|index|row|unnamed.*|date.*|time|time_.*|timestamp.*"
)
_ROWS_AT_ONCE = 10_000


class TableColumns(Record):
    label_column: str = ""
    subject_column: str = ""
    site_column: str = ""
    features: Names = Field(default_factory=list)
    """Names, patterns with `*`, and ranges such as `first:last`."""

    @property
    def are_named(self) -> bool:
        return bool(self.label_column or self.subject_column or self.site_column or self.features)


def open_feature_table(path: Path, columns: TableColumns) -> Table:
    roles = {"label": columns.label_column, "subject": columns.subject_column}
    roles |= {"site": columns.site_column}
    named = {role: column_name(name) for role, name in roles.items() if name}
    aliases = {alias: role for alias, role in ALIASES.items() if alias not in named.values()}
    table = open_table(path, [named.get("label", "label")], aliases)
    # A column that merely has a role's name gives way to the one that was named for it.
    renames = dict.fromkeys(named, "") | {name: role for role, name in named.items()}
    for name in set(named.values()) - set(table.columns):
        raise unknown_name("column", name, table.columns)
    return table.renamed(renames)


def read_feature_table(table: Table, patterns: Sequence[str]) -> Catalogue:
    samples: list[Sample] = []
    skipped: list[Skipped] = []
    names = _select(table, patterns)
    blocks = [np.zeros((0, len(names)), np.float32)]
    for rows, values in in_blocks(table, names):
        for place, row in enumerate(rows, sum(map(len, blocks))):
            label, subject, site = (name_in(row, role) for role in ("label", "subject", "site"))
            if label:
                part = part_in(table, row)
                samples.append(
                    Sample(table.where(row.line), label, subject or None, site or None, part, place)
                )
            else:
                skipped.append(Skipped(table.where(row.line), "no label"))
        blocks.append(values)
    return Catalogue(
        table.path.parent,
        f"feature table {table.path.name}",
        samples,
        skipped,
        task="table",
        columns=dict(zip(names, np.concatenate(blocks).T, strict=True)),
    )


def in_blocks(table: Table, names: Sequence[str]) -> Iterator[tuple[list[Row], Floats]]:
    rows = table.whole_rows()
    while block := list(islice(rows, _ROWS_AT_ONCE)):
        values = np.column_stack([table.numbers(block, name) for name in names])
        yield block, values.clip(-1e38, 1e38).astype(np.float32)


def _select(table: Table, patterns: Sequence[str]) -> list[str]:
    free = [name for name in table.columns if name not in ("", "label", "subject", "site", "split")]
    if patterns:
        for name in {column_name(pattern) for pattern in patterns} - {*free}:
            if name in table.spellings:
                raise FedflockError(
                    f"{name} cannot be both a feature and a label, subject or site."
                )
        chosen = {name for pattern in patterns for name in _matches(free, pattern)}
    else:
        rows = list(islice(table.whole_rows(), _ROWS_AT_ONCE))
        chosen = {n for n in free if not _NOT_FEATURES.fullmatch(n) and table.has_numbers(rows, n)}
    if not 0 < len(chosen) <= MAX_FEATURES:
        raise FedflockError(
            f"{table.path} has {len(chosen):,} columns of numbers, and a table needs 1 to "
            f"{MAX_FEATURES:,}: name them with --set data.features=NAME,NAME."
        )
    return sorted(chosen)


def _matches(columns: list[str], pattern: str) -> list[str]:
    if (name := column_name(pattern)) in columns:
        return [name]
    if found := [column for column in columns if fnmatchcase(column, name)]:
        return found
    ends = [column_name(end) for end in pattern.split(":", 1)]
    for end in set(ends) - set(columns):
        raise unknown_name("column", end, columns)
    first, last = sorted(map(columns.index, ends))
    return columns[first : last + 1]
