"""A scene's annotations in a model's terms. Training, `evaluate` and pictures share them."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fedflock.arrays import Integers
from fedflock.data.catalogue import Annotation
from fedflock.features.scenes import Objects

VOID = -1


def annotated_objects(
    boxes: Sequence[Annotation], places: Mapping[str, int]
) -> tuple[Objects, NDArray[np.bool_]]:
    """With a flag on the boxes to ignore. `places` gives each label's place in the model's."""
    corners = np.array([box[1:5] for box in boxes], np.float32).reshape(-1, 4)
    labels = np.array([places[box.label] for box in boxes], np.int64)
    ignored = np.array([box.ignored for box in boxes], bool)
    return Objects(corners, labels, np.ones(len(boxes), np.float32)), ignored


def annotated_pixels(
    mask: Integers, mask_labels: Mapping[int, str], places: Mapping[str, int]
) -> Integers:
    """Each pixel's place in the model's labels, or `VOID`."""
    table = np.full(np.iinfo(mask.dtype).max + 1, VOID, np.int16)
    for value, label in mask_labels.items():
        if value < len(table):
            table[value] = places.get(label, VOID)
    return table[mask]
