"""A head learns from each image and its mirror image, and answers with the mean of the two."""

from typing import NamedTuple

import numpy as np

from fedflock.arrays import Integers
from fedflock.features.backbones import Pass, Tap

Mirror = tuple[int, ...] | None
"""Each label's place once mirrored, or None where images must not be."""


class View(NamedTuple):
    tap: Tap
    labels: Integers
    """What each label is in this view."""


def views(tap: Tap, mirror: Mirror, classes: int) -> list[View]:
    plain = View(tap, np.arange(classes))
    if mirror is None:
        return [plain]
    mirrored = Tap(source=Pass(backbone=tap.source.backbone, mirrored=True), layer=tap.layer)
    return [plain, View(mirrored, np.array(mirror))]
