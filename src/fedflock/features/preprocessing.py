"""A decoded image -> a model's input. Training and prediction both go through here."""

from typing import Literal, NamedTuple

import cv2
import numpy as np
from pydantic import Field

from fedflock.arrays import Pixels
from fedflock.data.catalogue import SCENE_TASKS, Catalogue, Sample
from fedflock.data.images import decode, read_bytes
from fedflock.features.faces import Box, FinderName, face_finder
from fedflock.records import Record

Crop = Literal["whole", "portrait", "face"]

MAX_SIZE = 512
MAX_SCENE_SIDE = 1280
FACE_MARGIN = {"yunet": 1.15, "cascade": 1.1}
_PORTRAIT_SIDE = 0.75
_EDGE_MAP_SIDE = 72

# Images are already spread over the cores, one to a thread.
cv2.setNumThreads(1)


class Prepared(NamedTuple):
    pixels: Pixels
    """(size, size, channels)"""
    face_missing: bool


class Preprocessing(Record):
    crop: Crop = "whole"
    size: int = Field(ge=8, le=MAX_SIZE)
    grey: bool = False
    finder: FinderName | None = None
    """Finds the face for a face crop; the portrait crop stands in where there is none."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, 1 if self.grey else 3

    def __call__(self, image: Pixels) -> Prepared:
        """Crop and resize an RGB image."""
        face_missing = False
        if self.crop == "face" and self.finder and (faces := face_finder(self.finder)(image)):
            image = cut_square(image, faces[0], FACE_MARGIN[self.finder])
        elif self.crop != "whole":
            image = cut_square(image, portrait_box(image), 1)
            face_missing = self.crop == "face"
        image = resize(image, self.size, self.size)
        if self.grey:
            image = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)[..., None]
        return Prepared(image, face_missing)


def load_image(path: str) -> Pixels:
    """Decode a file, at a reduced scale where it is far larger than any model's input."""
    return decode(read_bytes(path), min_side=MAX_SIZE)


def load_scene(path: str) -> Pixels:
    """The same for detectors and segmenters, whose inputs are larger."""
    return decode(read_bytes(path), min_side=MAX_SCENE_SIDE)


def sample_image(catalogue: Catalogue, sample: Sample) -> Pixels:
    if catalogue.pixels is not None and sample.row is not None:
        return np.asarray(cv2.cvtColor(catalogue.pixels[sample.row], cv2.COLOR_GRAY2RGB), np.uint8)
    return load_scene(sample.path) if catalogue.task in SCENE_TASKS else load_image(sample.path)


def portrait_box(image: Pixels) -> Box:
    """A square that hangs from the top of the image's detail and is centred on it.

    Before a plain wall this frames the head, however it is turned, with no face finder.
    """
    height, width = image.shape[:2]
    scale = min(_EDGE_MAP_SIDE / min(height, width), 4 * _EDGE_MAP_SIDE / max(height, width))
    small = resize(image, max(1, round(width * scale)), max(1, round(height * scale)))
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    edges = np.hypot(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))
    edges[:2] = edges[-2:] = edges[:, :2] = edges[:, -2:] = 0  # Frames often have a border.
    edges = np.maximum(edges - edges.mean(), 0) + 1e-6
    side = _PORTRAIT_SIDE * min(height, width)
    above = edges.sum(axis=1).cumsum()
    top = min(float(np.searchsorted(above, 0.02 * above[-1])) / scale, height - side)
    # The lowest rows of the square are usually shoulders, which say little about the head.
    columns = edges[int(top * scale) : int((top + 0.85 * side) * scale) + 1].sum(axis=0) + 1e-6
    centre = float(np.average(np.arange(len(columns)) + 0.5, weights=columns)) / scale
    return Box(min(max(centre - side / 2, 0), width - side), top, side, side)


def cut_square(image: Pixels, box: Box, margin: float) -> Pixels:
    side = max(1, round(margin * max(box.width, box.height)))
    left, top = round(box.x + (box.width - side) / 2), round(box.y + (box.height - side) / 2)
    # On whole pixels this copies, and repeats the border where the square leaves the image.
    centre = (left + (side - 1) / 2, top + (side - 1) / 2)
    return np.asarray(cv2.getRectSubPix(image, (side, side), centre), np.uint8)


def resize(image: Pixels, width: int, height: int) -> Pixels:
    shrinking = width * height <= image.shape[0] * image.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, (width, height), interpolation=method), np.uint8)
