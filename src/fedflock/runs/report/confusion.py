"""The confusion matrix: a table of counts for a few labels, and a picture for many."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from fedflock.runs.report.pictures import data_url

_MOST_LABELS_TABULATED = 20
_MISTAKES_LISTED = 8
_INK = (37, 99, 190)


class Mistake(NamedTuple):
    truth: str
    answer: str
    samples: int
    share: float
    """Of the true label's samples."""


class Confusion:
    def __init__(self, labels: Sequence[str], counts: list[list[int]]) -> None:
        self.labels = labels
        self.counts = np.array(counts)
        self.shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        self.fits_a_table = len(labels) <= _MOST_LABELS_TABULATED

    def commonest_mistakes(self) -> list[Mistake]:
        truths, answers = np.nonzero(self.counts * ~np.eye(len(self.labels), dtype=bool))
        order = np.argsort(-self.counts[truths, answers], kind="stable")[:_MISTAKES_LISTED]
        return [
            Mistake(self.labels[t], self.labels[a], int(self.counts[t, a]), self.shares[t, a])
            for t, a in zip(truths[order], answers[order], strict=True)
        ]

    def picture(self) -> str:
        """A data URL of a pixel for each cell, shaded by the root so that rare mistakes show."""
        image = Image.fromarray(np.rint(255 * np.sqrt(self.shares)).astype(np.uint8))
        image.putpalette(_INK * 256)
        return data_url(image, "png", transparency=bytes(range(256)))
