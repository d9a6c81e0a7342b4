"""Boxes as any format states them -> fractions of the upright image, checked and clipped."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fedflock.data.catalogue import Annotation, Catalogue, Sample, Skipped
from fedflock.data.images import UnreadableImage, read_header
from fedflock.data.listing import File
from fedflock.data.names import CONTROL, fold
from fedflock.data.orientation import (
    UPRIGHT,
    Corners,
    Header,
    Size,
    same_shape,
    turn_corners,
    turns_needed,
)
from fedflock.data.scenes.tree import Tree
from fedflock.errors import FedflockError

_ROUNDING = 0.02
"""The share of a side by which a box may overstep it without remark."""
_MOST_CLIPPED = 0.75
_FEW = 20
_MOST_NAMED = 3


class Drawn(NamedTuple):
    """A box in its file's own units."""

    where: str
    label: str
    corners: Corners
    ignored: bool = False


class Sheet(NamedTuple):
    """All that the annotations say of one image."""

    image: File
    sample: Sample
    boxes: list[Drawn]
    stated_size: Size | None = None


class _Canvas(NamedTuple):
    """What a sheet's boxes were drawn on."""

    size: Size
    turn: int


def from_fractions(
    tree: Tree, reading: str, sheets: list[Sheet], skipped: list[Skipped], notes: list[str]
) -> Catalogue:
    canvases = [_Canvas((1, 1), UPRIGHT)] * len(sheets)
    return _settle(Catalogue(tree.root, reading, [], skipped, notes), sheets, canvases)


def from_pixels(
    tree: Tree, reading: str, sheets: list[Sheet], skipped: list[Skipped], notes: Sequence[str] = ()
) -> Catalogue:
    readable: list[Sheet] = []
    headers: list[Header] = []
    for sheet in sorted(sheets, key=lambda sheet: sheet.image.path):
        try:
            headers.append(read_header(sheet.image.path))
            readable.append(sheet)
        except UnreadableImage as error:
            skipped.append(Skipped(sheet.image.relative, str(error)))
    turns = turns_needed(headers, [sheet.stated_size for sheet in readable])
    sizes = [header.size_before(turn) for header, turn in zip(headers, turns, strict=True)]
    notes = [*notes, *_follow_resizing(readable, sizes)]
    canvases = [_Canvas(*pair) for pair in zip(sizes, turns, strict=True)]
    return _settle(Catalogue(tree.root, reading, [], skipped, notes), readable, canvases)


def stated_size(width: object, height: object) -> Size | None:
    size = number(width), number(height)
    return size if all(0 < side < math.inf for side in size) else None


def number(value: object) -> float:
    """NaN for anything but a number, which may have a decimal comma."""
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return math.nan


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _follow_resizing(sheets: list[Sheet], sizes: list[Size]) -> Iterator[str]:
    """Correct `sizes` where the boxes show that the images were resized after annotation."""
    at_odds: defaultdict[tuple[Size, Size], list[int]] = defaultdict(list)
    for index, (sheet, size) in enumerate(zip(sheets, sizes, strict=True)):
        if sheet.stated_size and sheet.stated_size != size:
            at_odds[sheet.stated_size, size].append(index)
    names: dict[bool, list[str]] = {True: [], False: []}
    for (stated, actual), indices in at_odds.items():
        boxes = [box for index in indices for box in sheets[index].boxes]
        was_enlarged = stated < actual and same_shape(stated, actual)
        was_resized = _fit(boxes, stated) and (was_enlarged or not _fit(boxes, actual))
        for index in indices:
            sizes[index] = stated if was_resized else actual
            names[was_resized].append(sheets[index].image.relative)
    for was_resized, outcome in ((True, "scaled to the image"), (False, "taken as they are")):
        if names[was_resized]:
            yield (
                f"The annotations state another size for {some_of(names[was_resized])}; "
                f"their boxes are {outcome}."
            )


def _fit(boxes: list[Drawn], size: Size) -> bool:
    width, height = ((1 + _ROUNDING) * side for side in size)
    return 10 * sum(box.corners[2] > width or box.corners[3] > height for box in boxes) <= len(
        boxes
    )


def _settle(catalogue: Catalogue, sheets: list[Sheet], canvases: list[_Canvas]) -> Catalogue:
    samples: list[Sample] = []
    clipped: list[str] = []
    refused: list[Skipped] = []
    for sheet, ((width, height), turn) in zip(sheets, canvases, strict=True):
        boxes = []
        for where, label, (left, top, right, bottom), ignored in sheet.boxes:
            given = left / width, top / height, right / width, bottom / height
            if problem := _problem(label, given):
                refused.append(Skipped(where, problem))
                continue
            x1, y1, x2, y2 = turn_corners(given, turn)
            if min(x1, y1) < -_ROUNDING or max(x2, y2) > 1 + _ROUNDING:
                clipped.append(where)
            inside = max(x1, 0.0), max(y1, 0.0), min(x2, 1.0), min(y2, 1.0)
            boxes.append(Annotation(fold(label), *inside, ignored))
        samples.append(replace(sheet.sample, boxes=tuple(boxes)))
    kept = sum(len(sample.boxes) for sample in samples)
    if len(refused) > max(kept, _MOST_NAMED) or len(clipped) > max(_MOST_CLIPPED * kept, _FEW):
        raise FedflockError(
            f"Most boxes in {catalogue.root}, read as {catalogue.reading}, are empty or leave "
            f"their image, as at {[*clipped, *dict(refused)][0]}: check their units; YOLO takes "
            "centre and size as fractions, COCO x, y, width and height in pixels, and VOC corners "
            "in pixels."
        )
    notes = [f"Unusable boxes left out: {len(refused):,}."] if refused else []
    if clipped:
        notes.append(f"Boxes clipped to their image: {len(clipped):,} ({some_of(clipped)}).")
    skipped, notes = [*catalogue.skipped, *refused], [*catalogue.notes, *notes]
    return replace(catalogue, samples=samples, skipped=skipped, notes=notes, task="objects")


def _problem(label: str, corners: Corners) -> str | None:
    x1, y1, x2, y2 = corners
    if not math.isfinite(x1 + y1 + x2 + y2):
        return "a box without four numbers"
    if x2 <= x1 or y2 <= y1:
        return "an empty box"
    if min(x2, y2) <= 0 or max(x1, y1) >= 1:
        return "a box outside the image"
    if CONTROL.search(name := fold(label)):
        return "a control character in the box's class"
    return None if name else "a box without a class"
