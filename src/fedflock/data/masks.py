"""Index masks: images whose pixel values are class numbers."""

import io
from contextlib import suppress

import numpy as np
from PIL import ImageOps

from fedflock.arrays import Pixels
from fedflock.data.catalogue import Sample
from fedflock.data.images import UnreadableImage, open_image, read_bytes
from fedflock.data.orientation import turn_pixels


def read_mask(path: str) -> Pixels:
    """The values, (height, width). Of a palette image they are its indices, not its colours."""
    with open_image(io.BytesIO(read_bytes(path))) as image:
        image.load()
        with suppress(Exception):  # Broken EXIF does not spoil the pixels.
            ImageOps.exif_transpose(image, in_place=True)
        values = np.array(image.convert("L") if image.mode in ("1", "LA") else image)
        is_lossy = image.format in ("JPEG", "MPO")
    if is_lossy:
        raise UnreadableImage("a JPEG, which blurs class numbers; save masks as PNG")
    if values.ndim == 3:
        if (values[..., :1] != values[..., 1:3]).any():
            raise UnreadableImage(
                "a colour mask; save it as a grey or palette PNG whose values are class numbers"
            )
        values = values[..., 0]
    if values.dtype != np.uint8 and not np.isin(values, np.arange(256)).all():
        raise UnreadableImage("has values other than the class numbers 0 to 255")
    return np.ascontiguousarray(values, np.uint8)


def sample_mask(sample: Sample) -> Pixels:
    """A scene's mask, lying as its upright image does."""
    return turn_pixels(read_mask(sample.mask or ""), sample.mask_turn)
