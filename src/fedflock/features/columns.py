"""A feature table's columns -> a model's input."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from fedflock.arrays import Floats, Integers
from fedflock.data.feature_tables import MAX_FEATURES
from fedflock.records import Record


class Columns(Record):
    names: tuple[str, ...] = Field(min_length=1, max_length=MAX_FEATURES)

    def __str__(self) -> str:
        return f"{self.width} columns"

    @property
    def width(self) -> int:
        return len(self.names)

    def __call__(self, table: Mapping[str, Floats], rows: Integers) -> Floats:
        """A column that this table lacks is all gaps."""
        gaps = np.full(len(rows), np.nan, np.float32)
        return np.column_stack([table[n][rows] if n in table else gaps for n in self.names])
