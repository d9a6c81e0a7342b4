"""CSV files as spreadsheets save them. Cells stay text, so `NA` and `007` survive."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from fedflock.arrays import Floats
from fedflock.data.names import fold
from fedflock.data.numbers import GAP, numbers
from fedflock.errors import FedflockError

TABLE_EXTENSIONS = ("csv", "tsv")

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_GROUPED_BY_POINTS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*\d,\d+")
_NUMERIC = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


class MissingColumns(FedflockError):
    """The file is not the kind of table that was asked for."""


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """Trimmed text by column name; empty where the row ends early."""
    overflows: bool
    """Whether the row has more cells than the header, so that they may have shifted."""


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    delimiter: str
    header_line: int
    spellings: list[str]
    """The columns' names before aliases."""

    def where(self, line: int) -> str:
        return f"{self.path.name} line {line}"

    def renamed(self, renames: Mapping[str, str]) -> "Table":
        return replace(self, columns=[renames.get(name, name) for name in self.columns])

    def numbers(self, rows: Sequence[Row], column: str) -> Floats:
        cells = [row.cells[column] for row in rows]
        if any(map(_GROUPED_BY_POINTS.fullmatch, cells)) and self._has_decimal_commas(rows):
            cells = [c.replace(".", "") if _GROUPED_BY_POINTS.fullmatch(c) else c for c in cells]
        return numbers(cells, self.delimiter, lambda place: self.where(rows[place].line))

    def _has_decimal_commas(self, rows: Sequence[Row]) -> bool:
        def cells() -> Iterator[str]:
            return chain.from_iterable(row.cells.values() for row in rows)

        # Asked first, as in most files the first row settles it.
        has_decimal_points = any(
            "," not in cell and not _GROUPED_BY_POINTS.fullmatch(cell)
            for cell in cells()
            if cell.count(".") == 1 and _NUMERIC.fullmatch(cell)
        )
        return not has_decimal_points and any(map(_DECIMAL_COMMA.fullmatch, cells()))

    def has_numbers(self, rows: Sequence[Row], column: str) -> bool:
        """Tell a column of numbers with a slip in it from a column of text."""
        cells = [row.cells[column] for row in rows if not GAP.fullmatch(row.cells[column])]
        return 2 * sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells) > len(cells)

    def whole_rows(self) -> Iterator[Row]:
        """For tables of numbers, where a shifted cell would pass for another column's value."""
        for row in self.rows():
            if row.overflows:
                raise FedflockError(
                    f"{self.where(row.line)} has more cells than the header: if its numbers have "
                    "decimal commas, separate the cells with semicolons."
                )
            yield row

    def rows(self) -> Iterator[Row]:
        """Stream the rows under the header, passing over empty ones and repeats of the header."""
        width = len(self.columns)
        with open_text(self.path) as file:
            lines = islice(file, self.header_line - 1, None)
            # Strict, or an unclosed quotation mark would swallow the rows after it.
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            line = self.header_line
            try:
                header = [cell.strip() for cell in next(reader)]
                line += reader.line_num
                for raw in reader:
                    cells = list(map(str.strip, raw))
                    if any(cells) and cells != header:
                        cells += [""] * (width - len(cells))
                        named = dict(zip(self.columns, cells, strict=False))
                        yield Row(line, named, any(cells[width:]))
                    line = self.header_line + reader.line_num
            except csv.Error as error:
                raise FedflockError(
                    f"{self.where(line)} is not valid CSV ({error}): check its quotation marks."
                ) from None


def open_table(
    path: Path, required: Collection[str], aliases: Mapping[str, str] | None = None
) -> Table:
    """Find the header: the first line that has the `required` columns, under any usual delimiter.

    Column names are folded to `snake_case`. One that is a key of `aliases` takes that entry's
    name, unless the table has such a column already.
    """
    with open_text(path) as file:
        lines = [file.readline(csv.field_size_limit()) for _ in range(_HEADER_SEARCH_LINES)]
    nearest: list[str] = []
    for number, line in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            columns = _column_names(line, delimiter, aliases or {})
            if all(name in columns for name in required):
                _refuse_repeats(path, columns)
                return Table(path, columns, delimiter, number, _column_names(line, delimiter, {}))
            nearest = max(nearest, columns, key=lambda names: _likeness(names, required))
    if not any(nearest):
        raise MissingColumns(f"{path} is empty: give it the header {','.join(required)} and rows.")
    missing = " or ".join(name for name in required if name not in nearest)
    raise MissingColumns(
        f"{path} has no {missing} column (found {', '.join(nearest)[:100]}): "
        f"give it a header with {','.join(required)}."
    )


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise FedflockError(f"{path} is not UTF-8 text: save it as CSV UTF-8.") from None
    except OSError as error:
        raise FedflockError(f"{path} cannot be read ({error.strerror}): check it.") from None


def _column_names(line: str, delimiter: str, aliases: Mapping[str, str]) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    names = [column_name(cell) for cell in cells]
    return [name if aliases.get(name) in names else aliases.get(name, name) for name in names]


def column_name(text: str) -> str:
    return re.sub("[- ]", "_", fold(text))


def _likeness(columns: list[str], required: Collection[str]) -> tuple[int, int]:
    return sum(name in columns for name in required), sum(map(bool, columns))


def _refuse_repeats(path: Path, columns: list[str]) -> None:
    for name in columns:
        if name and columns.count(name) > 1:
            raise FedflockError(f"{path} has more than one {name} column: keep one.")
