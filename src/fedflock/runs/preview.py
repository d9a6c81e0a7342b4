"""A few scenes with their annotations drawn on, to see at a glance that they were read aright."""

import io
import math
import os
from pathlib import Path

from PIL import Image

from fedflock.arrays import Pixels
from fedflock.errors import FedflockError
from fedflock.features.annotations import annotated_objects, annotated_pixels
from fedflock.features.preprocessing import resize
from fedflock.features.store import ImageStore
from fedflock.files import write_atomically
from fedflock.inference.drawing import draw_mask, draw_objects

_MOST_DRAWN = 6
_COLUMNS = 3
_TILE = 420
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def require_picture_name(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS or path.is_dir():
        raise FedflockError(f"{path} is no name for a picture: give one ending in .png or .jpg.")
    if path.exists():
        raise FedflockError(f"{path} exists already: remove it, or give another name.")


def draw_samples(store: ImageStore, labels: list[str], path: Path) -> None:
    folders = {sample.path.rpartition(os.sep)[0] for sample in store.samples}
    if path.resolve().parent in {Path(folder).resolve() for folder in folders}:
        raise FedflockError(f"{path} would be read as one of the images: give another folder.")
    tiles = [draw_annotations(thumbnail(store, row), store, row, labels) for row in _choose(store)]
    height, columns = max(len(tile) for tile in tiles), min(len(tiles), _COLUMNS)
    sheet = Image.new("RGB", (columns * _TILE, math.ceil(len(tiles) / columns) * height))
    for place, tile in enumerate(tiles):
        sheet.paste(Image.fromarray(tile), (place % columns * _TILE, place // columns * height))
    sheet.save(content := io.BytesIO(), _FORMATS[path.suffix.lower()])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise FedflockError(f"{path} cannot be written ({error.strerror}): give another.") from None


def _choose(store: ImageStore) -> list[int]:
    """A scene of each class while there is room, and then an even spread."""
    rows = [row for row, sample in enumerate(store.samples) if sample.label]
    of_each = {store.samples[row].label: row for row in rows}.values()
    spread = rows[:: len(rows) // _MOST_DRAWN + 1]
    return sorted(list(dict.fromkeys([*of_each, *spread]))[:_MOST_DRAWN])


def thumbnail(store: ImageStore, row: int) -> Pixels:
    image = store.image(row)
    scale = _TILE / max(image.shape[:2])
    return resize(image, *(max(round(side * scale), 1) for side in image.shape[1::-1]))


def draw_annotations(image: Pixels, store: ImageStore, row: int, labels: list[str]) -> Pixels:
    """A copy of `image`, which is the row's at any size, with the row's boxes or mask."""
    places = {label: place for place, label in enumerate(labels)}
    if store.catalogue.task == "masks":
        pixels = annotated_pixels(store.mask(row), store.catalogue.mask_labels, places)
        return draw_mask(image, pixels, labels)
    objects, _ = annotated_objects(store.samples[row].boxes, places)
    return draw_objects(image, objects, labels)
