"""Index masks: images whose pixel values are class numbers."""

import io
from contextlib import suppress

import numpy as np
from PIL import ImageOps

from fedflock.arrays import Pixels
from fedflock.data.catalogue import Sample
from fedflock.data.images import UnreadableImage, open_image, read_bytes
from fedflock.data.orientation import turn_pixels

_NEARLY_BLACK, _NEARLY_WHITE = 32, 224
_MOST_GREY = 0.05


def read_mask(path: str, colours: tuple[int, ...] = ()) -> Pixels:
    """The values, (height, width). Of a palette image they are its indices, not its colours.

    A colour image needs `colours`: each value's, as 0xRRGGBB.
    """
    with open_image(io.BytesIO(read_bytes(path))) as image:
        image.load()
        with suppress(Exception):  # Broken EXIF does not spoil the pixels.
            ImageOps.exif_transpose(image, in_place=True)
        is_lossy = image.format in ("JPEG", "MPO")
        values = np.array(image.convert("L") if is_lossy or image.mode in ("1", "LA") else image)
    if is_lossy:
        return _black_or_white(values)
    if values.ndim == 3 and colours:
        return _by_colour(values, colours)
    if values.ndim == 3:
        if (values[..., :1] != values[..., 1:3]).any():
            raise UnreadableImage(
                "a colour mask; save it as a grey or palette PNG whose values are class numbers, "
                "or add a labelmap.txt with lines such as road:128,64,128::"
            )
        values = values[..., 0]
    if values.dtype != np.uint8 and not np.isin(values, np.arange(256)).all():
        raise UnreadableImage("has values other than the class numbers 0 to 255")
    return np.ascontiguousarray(values, np.uint8)


def sample_mask(sample: Sample) -> Pixels:
    """A scene's mask, lying as its upright image does."""
    return turn_pixels(read_mask(sample.mask or "", sample.mask_colours), sample.mask_turn)


def _black_or_white(grey: Pixels) -> Pixels:
    """Only that much survives JPEG compression."""
    greys = np.mean((grey > _NEARLY_BLACK) & (grey < _NEARLY_WHITE))
    if 0 < grey.max() < _NEARLY_WHITE or greys > _MOST_GREY:
        raise UnreadableImage("a JPEG, which blurs class numbers; save masks as PNG")
    return (grey > 127) * np.uint8(255)


def _by_colour(pixels: Pixels, colours: tuple[int, ...]) -> Pixels:
    packed = pixels[..., :3] @ np.array([2**16, 2**8, 1], np.int32)
    order = np.argsort(colours).astype(np.uint8)
    values = order[np.searchsorted(colours, packed, sorter=order.astype(int)) % len(order)]
    if (unknown := packed[np.array(colours, np.int32)[values] != packed]).size:
        raise UnreadableImage(f"has the colour #{unknown[0]:06x}, which the label map lacks")
    return values
