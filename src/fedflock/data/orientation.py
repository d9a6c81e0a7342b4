"""EXIF orientations, applied to annotations that were made on the pixels as they are stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedflock.arrays import Pixels

Size = tuple[float, float]
Corners = tuple[float, float, float, float]

UPRIGHT = 1
SIDEWAYS = (5, 6, 7, 8)
# Turning upright is transposing the sideways ones, and then these flips.
_FLIPS_X = (2, 3, 6, 7)
_FLIPS_Y = (3, 4, 7, 8)


class Header(NamedTuple):
    """An image's upright size, and the EXIF orientation that makes it so."""

    width: int
    height: int
    orientation: int

    def size_before(self, turn: int) -> Size:
        return (self.height, self.width) if turn in SIDEWAYS else (self.width, self.height)


def turns_needed(headers: Sequence[Header], stated: Sequence[Size | None]) -> list[int]:
    """For each image, the orientation that its annotations have yet to undergo.

    Some tools show an image upright and others as it is stored. The size that they state tells
    which, for an oblong image that lies sideways; the rest follow most of those.
    """
    verdicts = [_is_as_stored(header, size) for header, size in zip(headers, stated, strict=True)]
    usual = verdicts.count(True) > verdicts.count(False)
    return [
        header.orientation if (usual if verdict is None else verdict) else UPRIGHT
        for header, verdict in zip(headers, verdicts, strict=True)
    ]


def turn_corners(corners: Corners, turn: int) -> Corners:
    """`corners` are fractions of the image."""
    x1, y1, x2, y2 = corners
    if turn in SIDEWAYS:
        x1, y1, x2, y2 = y1, x1, y2, x2
    if turn in _FLIPS_X:
        x1, x2 = 1 - x2, 1 - x1
    if turn in _FLIPS_Y:
        y1, y2 = 1 - y2, 1 - y1
    return x1, y1, x2, y2


def turn_pixels(pixels: Pixels, turn: int) -> Pixels:
    pixels = pixels.T if turn in SIDEWAYS else pixels
    rows, columns = (-1 if turn in flips else 1 for flips in (_FLIPS_Y, _FLIPS_X))
    return np.ascontiguousarray(pixels[::rows, ::columns])


def same_shape(first: Size, second: Size) -> bool:
    """Whether one could be the other resized, to the nearest pixel or so."""
    (width, height), (other_width, other_height) = sorted([first, second])
    return abs(width * other_height / other_width - height) <= 1 + 0.02 * height


def _is_as_stored(header: Header, stated: Size | None) -> bool | None:
    if header.orientation not in SIDEWAYS or not stated:
        return None
    agreement = (header.width - header.height) * (stated[0] - stated[1])
    return agreement < 0 if agreement else None
