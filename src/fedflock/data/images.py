"""Image files -> upright RGB arrays. Training and prediction both decode through here."""

import io
import logging
import os
import stat
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fedflock.data.listing import HAS_AVIF, list_folder, require_existing
from fedflock.data.orientation import SIDEWAYS, UPRIGHT, Header
from fedflock.errors import FedflockError

MAX_PIXELS = 100_000_000
MAX_FILE_BYTES = 512 * 2**20
BACKGROUND = (255, 255, 255)
"""What shows through transparent pixels."""

# Pillow loads all its plugins on reaching TIFF, so the common formats go first. JPEG covers MPO.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", *(["AVIF"] if HAS_AVIF else []))
_SENSOR_BITS = (8, 10, 12, 14, 16)
_TOO_MANY_PIXELS = f"larger than {MAX_PIXELS // 10**6} million pixels"

# Pillow remarks on odd metadata and large images. Silenced once, as doing so per call would race.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
logging.getLogger("PIL").addHandler(logging.NullHandler())


class UnreadableImage(FedflockError):
    """One image cannot be used. The message is a short reason, to follow the file's name."""


def decode(content: bytes, *, min_side: int | None = None) -> NDArray[np.uint8]:
    """Decode an image's first frame to upright RGB, (height, width, 3).

    With `min_side`, a JPEG may come back at 1/2, 1/4 or 1/8 of its size, which is much faster,
    as long as its shorter side keeps that many pixels.
    """
    if not content:
        raise UnreadableImage("empty file")
    with open_image(io.BytesIO(content)) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        image.load()
        with suppress(Exception):  # Broken EXIF does not spoil the pixels.
            ImageOps.exif_transpose(image, in_place=True)
        return np.array(_to_rgb(image))


def read_bytes(path: str) -> bytes:
    """Read a regular file of at most `MAX_FILE_BYTES`."""
    with _open_file(path) as file:
        return file.read()


def image_size(path: str) -> tuple[int, int]:
    """Give the upright (width, height), as `decode` would, from the header alone."""
    return read_header(path)[:2]


def upright_size(content: bytes) -> tuple[int, int]:
    """The same, for a file that has been read already."""
    return _header(io.BytesIO(content))[:2]


def read_header(path: str) -> Header:
    with _open_file(path) as file:
        return _header(file)


def _header(file: BinaryIO) -> Header:
    with open_image(file) as image:
        (width, height), orientation = image.size, UPRIGHT
        with suppress(Exception):
            # The base method, as PNG's own decodes the pixels.
            orientation = int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, UPRIGHT))
        if orientation in SIDEWAYS and image.format != "TIFF":  # TIFF's size is upright already.
            width, height = height, width
        return Header(width, height, orientation)


def find_images(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Keep files as given, and replace each folder by the images under it in sorted order."""
    found: list[str] = []
    for given in paths:
        path = Path(given)
        require_existing(path)
        if path.is_dir():
            listing = list_folder(path)
            listing.require_images()
            found += (image.path for image in listing.images)
        else:
            found.append(os.fspath(given))
    return found


@contextmanager
def _open_file(path: str) -> Iterator[BinaryIO]:
    location = Path(path)
    try:
        status = location.stat()
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise UnreadableImage("not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            raise UnreadableImage(f"larger than {MAX_FILE_BYTES // 2**20} MiB")
        with location.open("rb") as file:
            yield file
    except OSError as error:
        raise UnreadableImage(str(error.strerror).lower()) from error
    except ValueError as error:
        raise UnreadableImage("not a valid path") from error


@contextmanager
def open_image(file: BinaryIO) -> Iterator[Image.Image]:
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise UnreadableImage(_TOO_MANY_PIXELS) from error
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image in a supported format") from error
    except MemoryError as error:
        raise UnreadableImage("too large for the free memory") from error
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged input.
        raise UnreadableImage("truncated or corrupt") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    if image.has_transparency_data:
        overlay = image.convert("RGBA")
        image = Image.new("RGB", image.size, BACKGROUND)
        image.paste(overlay, mask=overlay)
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bits(grey: NDArray[np.number]) -> NDArray[np.uint8]:
    finite = grey[np.isfinite(grey)]
    black, white = _nominal_range(finite) if finite.size else (0.0, 1.0)
    with np.errstate(all="ignore"):
        scaled = (grey.astype(np.float32) - black) * (255 / (white - black))
    return np.asarray(np.nan_to_num(scaled).clip(0, 255).round(), dtype=np.uint8)


def _nominal_range(values: NDArray[np.number]) -> tuple[float, float]:
    """Infer black and white: files seldom say how much of their range the sensor uses."""
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind == "f":
        if low >= -0.1 and high <= 1.1:  # Resampling overshoots 0..1 a little.
            return 0, 1
    elif low >= 0 and high < 2**16 and not np.remainder(values, 257).any():
        return 0, 2**16 - 1  # Widened from 8 bits, however dark.
    for bits in _SENSOR_BITS:
        if low >= 0 and high < 2**bits:
            return 0, 2**bits - 1
    return low, high if high > low else low + max(abs(low), 1)
