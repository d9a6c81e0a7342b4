"""What a request sees at an image site."""

from dataclasses import dataclass

import numpy as np

from fedflock.arrays import Arrays, Floats, Integers
from fedflock.data.splits import Cells
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.store import ImageStore
from fedflock.metrics.tally import tally


@dataclass(frozen=True)
class ImageSite:
    """Some rows of a store. The other arrays have an entry for every row of that store."""

    store: ImageStore
    rows: Integers
    labels: Integers
    """Places in the federation's agreed list of `classes` labels."""
    classes: int
    cells: Integers
    people: Integers
    """Whose sample it is; without subject ids, a number for each distinct image."""
    number: int
    """The site's place in the federation, which seeds its randomness."""
    device: str = "cpu"
    threads: int = 1
    """For gradient training. Unlike the number of workers, it changes the rounding."""

    def rows_in(self, cells: Cells) -> Integers:
        return self.rows[(self.cells[self.rows, None] == cells).any(axis=1)]

    def tally(self, rows: Integers, logits: Floats, preprocessing: Preprocessing) -> Arrays:
        """Images in which no face was found are scored like the rest, and counted."""
        missing = self.store.view(preprocessing).face_missing[rows].sum()
        scores = tally(logits, self.labels[rows], self.people[rows])
        return scores | {"faces_missing": np.array(missing)}
