"""A few fixed variations of each image, whose backbone maps are computed once and kept.

Fresh augmentation would cost a pass of the backbone for every step, which is most of the work.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedflock.arrays import Floats, Integers, Pixels
from fedflock.features.pyramids import PyramidSource, load_pyramid
from fedflock.features.scenes import MAX_VIEWS, Objects
from fedflock.features.store import ImageStore
from fedflock.records import Record

MOST_BYTES_KEPT = 6 * 2**30
_ZOOM = 0.3
_SHIFT = 0.12
_CONTRAST = 0.25
_TINT = 0.06
_BRIGHTNESS = 20
_LEAST_VISIBLE = 0.35


class Variation(NamedTuple):
    """A point at fractions (x, y) of the image moves to `scale` * (x, y) + `shift`."""

    scale: Floats
    shift: Floats
    gain: Floats
    offset: float

    def image(self, image: Pixels) -> Pixels:
        moved = self._warp(image, image.shape[1], image.shape[0], cv2.INTER_LINEAR, 114)
        colour = np.column_stack([np.diag(self.gain), np.full(3, self.offset)])
        return np.asarray(cv2.transform(moved, colour), np.uint8)

    def labels(self, labels: Integers, width: int, height: int, void: int) -> Integers:
        return self._warp(labels, width, height, cv2.INTER_NEAREST, void)

    def objects(self, objects: Objects) -> tuple[Objects, NDArray[np.bool_]]:
        """Clipped to the image; and whether enough of each is left to be recognised."""
        ends = objects.corners.reshape(-1, 2, 2) * self.scale + self.shift
        ends.sort(axis=1)
        clipped = ends.clip(0, 1)
        whole, left = (np.diff(each, axis=1).prod(axis=(1, 2)) for each in (ends, clipped))
        return objects._replace(corners=clipped.reshape(-1, 4)), left > _LEAST_VISIBLE * whole

    def _warp(self, source: Integers, width: int, height: int, method: int, fill: int) -> Integers:
        sides = np.array([width, height])
        scale = self.scale * sides / source.shape[1::-1]
        # OpenCV counts from the first pixel's centre, and fractions from its corner.
        matrix = np.column_stack([np.diag(scale), self.shift * sides + (scale - 1) / 2])
        moved = cv2.warpAffine(
            source, matrix, (width, height), None, method, borderValue=[fill] * 3
        )
        return np.asarray(moved, source.dtype)


class Views(Record):
    """View 0 of an image is the image itself."""

    count: int = Field(ge=1, le=MAX_VIEWS)
    strength: float = Field(ge=0, le=3)
    mirror: bool

    def variation(self, digest: bytes, view: int) -> Variation:
        """Drawn from the image's content, so it is the same whichever site holds the image."""
        rng = np.random.default_rng([*digest, view])
        draws = rng.uniform(-1, 1, 9) * self.strength * (view > 0)
        zoom, contrast = np.exp(_ZOOM * draws[0]), 1 + _CONTRAST * draws[1]
        scale = zoom * np.array([-1 if self.mirror and view % 2 else 1, 1])
        shift = (1 - scale) / 2 + draws[2:4] * (_SHIFT + abs(zoom - 1) / 2)
        offset = 128 * (1 - contrast) + _BRIGHTNESS * draws[4]
        return Variation(scale, shift, contrast * (1 + _TINT * draws[5:8]), offset)


class KeptMaps:
    """Maps in half precision, made when first asked for. Past `MOST_BYTES_KEPT`, made each time."""

    def __init__(self, store: ImageStore, source: PyramidSource, views: Views) -> None:
        self._store, self._frame, self._views = store, source.frame, views
        self._pyramid = load_pyramid(source)
        slots = min(views.count * len(store.samples), MOST_BYTES_KEPT // (2 * self._pyramid.width))
        self._maps = store.allocate((slots, self._pyramid.width), np.float16)
        self._is_filled = np.zeros(slots, bool)

    def __call__(self, row: int, view: int = 0) -> Floats:
        slot = view * len(self._store.samples) + row
        if slot < len(self._maps) and self._is_filled[slot]:
            return self._maps[slot]
        pixels = self._frame(self._store.image(row)).pixels
        if view:
            pixels = self._views.variation(self._store.digests[row], view).image(pixels)
        maps = self._pyramid(pixels).astype(np.float16)
        if slot < len(self._maps):
            self._maps[slot], self._is_filled[slot] = maps, True
        return maps
