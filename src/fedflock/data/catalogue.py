"""What a reader understood of the user's files. Listing samples decodes no image."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Part = Literal["train", "val", "test"]


@dataclass(frozen=True, slots=True)
class Sample:
    """One labelled image: a file, or a row of `Catalogue.pixels` where the file is a table."""

    path: str
    label: str
    subject: str | None = None
    site: str | None = None
    part: Part | None = None
    row: int | None = None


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
