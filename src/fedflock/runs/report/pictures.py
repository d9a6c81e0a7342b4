"""Images inside a page, so that it needs no other file."""

import base64
import io
from typing import Any, NamedTuple

from PIL import Image

from fedflock.arrays import Pixels


class Example(NamedTuple):
    """One scene, drawn with its annotations and with the model's answer."""

    name: str
    truth: Pixels
    answer: Pixels


def data_url(image: Image.Image, kind: str, **options: Any) -> str:
    image.save(content := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def photo_url(pixels: Pixels) -> str:
    # Full colour resolution keeps thin boxes sharp.
    return data_url(Image.fromarray(pixels), "jpeg", quality=80, subsampling=0)
