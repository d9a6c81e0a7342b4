"""What a request sees at a site."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from fedflock.arrays import Arrays, Floats, Integers
from fedflock.data.splits import Cells
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.store import ImageStore
from fedflock.features.vectors import VectorStore
from fedflock.metrics.tally import tally

S = TypeVar("S")


@dataclass(frozen=True)
class Site(Generic[S]):
    """Some rows of a store. The other arrays have an entry for every row of that store."""

    store: S
    rows: Integers
    labels: Integers
    """Places in the federation's agreed list of `classes` labels."""
    classes: int
    cells: Integers
    people: Integers
    """Whose sample it is; without subject ids, a number for each distinct sample."""
    number: int
    """The site's place in the federation, which seeds its randomness."""
    device: str = "cpu"
    threads: int = 1
    """For gradient training. Unlike the number of workers, it changes the rounding."""
    places: dict[str, int] = field(default_factory=dict)
    """Where each label that the store uses lies in the agreed list."""

    def rows_in(self, cells: Cells) -> Integers:
        return self.rows[(self.cells[self.rows, None] == cells).any(axis=1)]

    def score(self, rows: Integers, logits: Floats, faces_missing: int = 0) -> Arrays:
        scores = tally(logits, self.labels[rows], self.people[rows])
        return scores | {"faces_missing": np.array(faces_missing)}

    def tally(
        self: "ImageSite", rows: Integers, logits: Floats, preprocessing: Preprocessing
    ) -> Arrays:
        """Images in which no face was found are scored like the rest, and counted."""
        missing = self.store.view(preprocessing).face_missing[rows].sum()
        return self.score(rows, logits, int(missing))


ImageSite = Site[ImageStore]
VectorSite = Site[VectorStore]
