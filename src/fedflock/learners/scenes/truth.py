"""A site's annotations, in the federation's agreed labels."""

import numpy as np
from numpy.typing import NDArray

from fedflock.arrays import Integers
from fedflock.features.annotations import annotated_objects, annotated_pixels
from fedflock.features.scenes import Objects
from fedflock.learners.site import ImageSite


def true_objects(site: ImageSite, row: int) -> tuple[Objects, NDArray[np.bool_]]:
    return annotated_objects(site.store.samples[row].boxes, site.places)


def true_pixels(site: ImageSite, row: int) -> Integers:
    return annotated_pixels(site.store.mask(row), site.store.catalogue.mask_labels, site.places)
