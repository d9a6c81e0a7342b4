"""Whole scenes into a model, and its maps back into boxes and masks.

Scoring at the sites and prediction both go through here.
"""

from typing import ClassVar, NamedTuple

import cv2
import numpy as np
from pydantic import Field

from fedflock.arrays import Floats, Integers, Pixels
from fedflock.features.preprocessing import MAX_SCENE_SIDE, Prepared, resize
from fedflock.records import Record

MAX_SIDE = MAX_SCENE_SIDE
MAX_VIEWS = 64
LEAST_CONFIDENCE = 0.05
MOST_OBJECTS = 300
_SAME_OBJECT_IOU = 0.6
_MOST_CANDIDATES = 3000


class Frame(Record):
    """The whole image, stretched to one shape. A fraction of its side means the same in both."""

    width: int = Field(ge=32, le=MAX_SIDE)
    height: int = Field(ge=32, le=MAX_SIDE)
    crop: ClassVar[str] = "whole"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 3

    @property
    def size(self) -> int:
        return max(self.width, self.height)

    def __call__(self, image: Pixels) -> Prepared:
        return Prepared(resize(image, self.width, self.height), face_missing=False)


class Objects(NamedTuple):
    """What one image holds, or is thought to hold."""

    corners: Floats
    """(objects, 4): x1, y1, x2, y2, as fractions of the upright image."""
    labels: Integers
    confidences: Floats
    """Ones, for annotations."""


def find_objects(scores: Floats, corners: Floats) -> Objects:
    """From a detector's maps, (labels, rows, columns) and (4, rows, columns); likeliest first."""
    flat = scores.ravel()
    found = np.flatnonzero(flat >= LEAST_CONFIDENCE)
    found = found[np.argsort(-flat[found], kind="stable")[:_MOST_CANDIDATES]]
    labels, cells = np.divmod(found, scores[0].size)
    boxes = corners.reshape(4, -1).T[cells].clip(0, 1)
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)
    kept = np.asarray(
        cv2.dnn.NMSBoxesBatched(
            sized.tolist(), flat[found].tolist(), labels.tolist(), 0, _SAME_OBJECT_IOU
        ),
        np.int64,
    )[:MOST_OBJECTS]
    return Objects(boxes[kept], labels[kept], flat[found[kept]])


def label_pixels(probabilities: Floats, width: int, height: int) -> Integers:
    """From a segmenter's map, (labels, rows, columns): each pixel's likeliest label."""
    best, labels = np.zeros((height, width), np.float32), np.zeros((height, width), np.int16)
    for label, plane in enumerate(probabilities):  # One by one, as photos are large.
        likelihood = cv2.resize(plane, (width, height), interpolation=cv2.INTER_LINEAR)
        np.putmask(labels, likelihood > best, label)
        np.maximum(best, likelihood, out=best)
    return labels
