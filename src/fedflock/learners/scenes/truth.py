"""A site's annotations in the federation's agreed labels, and a model's score against them."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from fedflock.arrays import Arrays, Floats, Integers
from fedflock.features.annotations import annotated_objects, annotated_pixels
from fedflock.features.scenes import Frame, Objects, find_objects, label_pixels
from fedflock.learners.site import ImageSite
from fedflock.metrics.objects import tally_objects
from fedflock.metrics.pixels import tally_pixels


def true_objects(site: ImageSite, row: int) -> tuple[Objects, NDArray[np.bool_]]:
    return annotated_objects(site.store.samples[row].boxes, site.places)


def true_pixels(site: ImageSite, row: int, frame: Frame | None = None) -> Integers:
    """At the mask's own size; or at a frame's, which costs no decoding."""
    mask = site.store.masks(frame)[row] if frame else site.store.mask(row)
    return annotated_pixels(mask, site.store.catalogue.mask_labels, site.places)


def tally_scenes(
    site: ImageSite,
    rows: Integers,
    task: str,
    outputs: Iterable[Sequence[Floats]],
    frame: Frame | None = None,
) -> Arrays:
    """`outputs` are an exported model's, for each of the rows."""
    if task == "objects":
        found = (find_objects(*maps) for maps in outputs)
        truths = (true_objects(site, row) for row in rows)
        return tally_objects(found, truths, site.classes, site.people[rows])
    masks = (true_pixels(site, row, frame) for row in rows)
    pairs = (
        (label_pixels(probabilities, *mask.shape[::-1]), mask)
        for (probabilities,), mask in zip(outputs, masks, strict=True)
    )
    return tally_pixels(pairs, site.classes, site.people[rows])
