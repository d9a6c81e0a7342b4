"""Columns of numbers and of times, however a spreadsheet or a device spelt them."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

import numpy as np

from fedflock.arrays import Floats
from fedflock.errors import FedflockError

Where = Callable[[int], str]
"""Names the file and line of a column's n-th cell."""

GAP = re.compile(r"|[-?.–—]|na|nan|null|none|<na>|#?n/a|#[a-z/0]+[!?]", re.IGNORECASE)  # noqa: RUF001
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_COMMA_LAST = re.compile(r",\d*(e[-+]?\d+)?$", re.IGNORECASE)
_PLAIN = str.maketrans({"\N{MINUS SIGN}": "-", " ": "", "\xa0": "", "\u202f": "", "'": ""})
_CLOCK = re.compile(r"\d{1,2}:\d\d:\d\d([.,]\d+)?( ?[ap]m)?", re.IGNORECASE)
_DAY = 86_400
_LATEST_UNIX_SECOND = 1e11


class NotANumber(FedflockError):
    """A cell holds text."""


def numbers(cells: Sequence[str], delimiter: str, where: Where) -> Floats:
    """NaN for gaps. The column as a whole decides whether its commas are decimal marks."""
    try:
        values = np.array(cells, dtype=float)
    except ValueError:
        values = np.array(_spelt_numbers(cells, delimiter, where), dtype=float)
    return np.where(np.isfinite(values), values, np.nan)


def seconds(cells: Sequence[str], delimiter: str, where: Where) -> Floats:
    """From seconds, Unix times or dates. Only the differences between them mean anything."""
    try:
        values = numbers(cells, delimiter, where)
    except NotANumber:
        return _dates(cells, where)
    known = values[~np.isnan(values)]
    if len(known) and 30_000 < known.min() < 80_000 and np.ptp(known) < 31 and (known % 1).any():
        return (values * _DAY).round(2)  # A spreadsheet's dates, which count days from 1900.
    while np.nanmax(values, initial=0) > _LATEST_UNIX_SECOND:  # Milli-, micro- or nanoseconds.
        values = values / 1000
    return values


def _spelt_numbers(cells: Sequence[str], delimiter: str, where: Where) -> list[float]:
    texts = ["nan" if GAP.fullmatch(cell) else cell.translate(_PLAIN) for cell in cells]
    commas = [place for place, text in enumerate(texts) if _COMMA_LAST.search(text)]
    has_point = any("." in text and not _COMMA_LAST.search(text) for text in texts)
    is_decimal = any(not _GROUPED.fullmatch(texts[place]) for place in commas)
    if commas and not (is_decimal or has_point or delimiter == ";"):
        raise FedflockError(
            f"{where(commas[0])} has {cells[commas[0]]}, whose comma may mark decimals or "
            "thousands: write numbers with a decimal point and no grouping."
        )
    is_decimal = bool(commas) and (is_decimal or not has_point)
    values = []
    for place, text in enumerate(texts):
        if is_decimal and "," in text:
            text = text.replace(".", "").replace(",", ".")
        try:
            values.append(float(text.replace(",", "")))
        except ValueError:
            raise NotANumber(
                f"{where(place)} has {cells[place][:40]!r} where a number should be: "
                "mend it, or leave the cell empty."
            ) from None
    return values


def _dates(cells: Sequence[str], where: Where) -> Floats:
    def read(parse: Callable[[str], datetime]) -> Floats:
        values = np.full(len(cells), np.nan)
        for place, cell in enumerate(cells):
            if not GAP.fullmatch(cell):
                try:
                    moment = parse(cell)
                except (ValueError, OverflowError):
                    raise NotANumber(
                        f"{where(place)} has {cell[:40]!r} where a time should be: "
                        "write seconds, or a date and time such as 2026-01-31 14:05:00."
                    ) from None
                values[place] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return values

    try:
        return read(datetime.fromisoformat)
    except NotANumber:
        from dateutil.parser import parse

    def parse_with_clock(cell: str, *, dayfirst: bool) -> datetime:
        if ":" not in cell:  # Or a stray number would pass for a day of this month.
            raise ValueError(cell)
        return parse(cell, dayfirst=dayfirst)

    # Day and month swapped would put a month between one midnight and the next second.
    readings = [read(partial(parse_with_clock, dayfirst=first)) for first in (True, False)]
    values = min(readings, key=lambda times: float(np.nanmax(times) - np.nanmin(times)))
    if _CLOCK.fullmatch(cells[0]):
        known = ~np.isnan(values)
        values[known] = np.unwrap(values[known], period=_DAY)
    return values
