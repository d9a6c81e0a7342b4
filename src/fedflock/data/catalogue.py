"""What a reader understood of the user's files. Listing samples decodes no image."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Part = Literal["train", "val", "test"]
Task = Literal["images", "signals", "table", "objects", "masks"]
SCENE_TASKS: tuple[Task, ...] = ("objects", "masks")
NOUNS: dict[Task, str] = {"images": "image", "signals": "window", "table": "row"}
NOUNS |= dict.fromkeys(SCENE_TASKS, "image")


class Annotation(NamedTuple):
    """A box around an object, in fractions of the upright image."""

    label: str
    x1: float
    y1: float
    x2: float
    y2: float
    ignored: bool = False
    """A crowd, or marked as difficult: neither finding nor missing it counts."""


@dataclass(frozen=True, slots=True)
class Sample:
    """A labelled image file, a `row` of a table, or the window up to a `second` of a recording."""

    path: str
    label: str
    subject: str | None = None
    site: str | None = None
    part: Part | None = None
    row: int | None = None
    recording: str | None = None
    second: int | None = None
    boxes: tuple[Annotation, ...] = ()
    """Of a scene. Its `label` then only stratifies splits, and may be empty."""
    mask: str | None = None
    """The path of a scene's index mask."""
    mask_colours: tuple[int, ...] = ()
    """The colour of each value, where the masks are saved in colour."""
    mask_turn: int = 1
    """The EXIF orientation that lays the mask on the upright image."""
    shown: tuple[int, ...] = ()
    """The values in the mask."""
    mask_digest: bytes = b""


class Skipped(NamedTuple):
    """A file or row that was left out, and why."""

    name: str
    reason: str


@dataclass(frozen=True)
class Catalogue:
    """The samples of one data set, in an order that does not depend on the file system."""

    root: Path
    reading: str
    """How the files were understood, in a few words, such as "class folders"."""
    samples: list[Sample]
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sentences for the user, such as how many rows a data set's usual protocol leaves out."""
    pixels: NDArray[np.uint8] | None = None
    """Grey images, (rows, height, width), of a data set that is published as one table."""
    task: Task = "images"
    columns: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """Of a feature table."""
    stage_seconds: dict[str, float] = field(default_factory=dict)
    """For each label of signals, how long its shorter stages last."""
    mask_labels: dict[int, str] = field(default_factory=dict)
    """What each value of an index mask means. Any other value is void."""

    @property
    def labels(self) -> list[str]:
        """Those that some sample has or shows."""
        return sorted({label for sample in self.samples for label in labels_in(self, sample)})


def labels_in(catalogue: Catalogue, sample: Sample) -> set[str]:
    """The classes that a scene shows, or any other sample's one label."""
    if catalogue.task not in SCENE_TASKS:
        return {sample.label}
    in_mask = filter(None, map(catalogue.mask_labels.get, sample.shown))
    return {box.label for box in sample.boxes}.union(in_mask)
