"""What the two networks learn from, made once at a site and kept while they train."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np

from fedflock.arrays import Floats, Integers, Pixels
from fedflock.features.annotations import VOID
from fedflock.features.pipeline.regions import Regions, paint_boxes
from fedflock.features.pipeline.stages import Pipeline, bilateral
from fedflock.learners.pipeline.assembly import PipelineRequest
from fedflock.learners.scenes.truth import true_objects, true_pixels
from fedflock.learners.site import ImageSite
from fedflock.metrics.objects import box_overlaps
from fedflock.threads import on_all_cores

T = TypeVar("T")

_SAME_OBJECT_IOU = 0.5


class Examples(NamedTuple):
    """One image's regions."""

    states: Floats
    actions: Integers
    """The right ones: a label, or after the labels, to reject a box."""


def kept(
    site: ImageSite, kind: str, version: Hashable, make: Callable[[int], T], rows: Integers
) -> list[T]:
    """`make` of each row. Only the latest version of a kind stays in memory."""
    versions: dict[Hashable, dict[int, Any]] = site.store.keep(("pipeline", kind), dict)
    version = version, *site.places.items()
    made = versions.setdefault(version, {})
    for other in versions.keys() - {version}:
        versions.pop(other, None)
    if missing := [row for row in rows.tolist() if row not in made]:
        made.update(zip(missing, on_all_cores(make, missing), strict=True))
    return [made[row] for row in rows.tolist()]


def true_map(site: ImageSite, row: int, task: str, width: int, height: int) -> Integers:
    """The image's mask at this size, or its boxes as a coarse one over a background label."""
    if task == "masks":
        mask = true_pixels(site, row)
        small = cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        return np.asarray(small, np.int16)
    (corners, labels, _), ignored = true_objects(site, row)
    return paint_boxes(corners, np.where(ignored, VOID, labels), site.classes, (height, width))


def region_examples(request: PipelineRequest, site: ImageSite, rows: Integers) -> list[Examples]:
    pipeline = request.pipeline()

    def make(row: int) -> Examples:
        patches, actions = _patches(pipeline, site, row, bilateral(request.pixels(site, row)))
        known = [patch for patch, action in zip(patches, actions, strict=True) if action != VOID]
        return Examples(pipeline.states(known) if known else np.zeros(0), actions[actions != VOID])

    return kept(site, "regions", request.fingerprint("segnet"), make, rows)


def _patches(
    pipeline: Pipeline, site: ImageSite, row: int, filtered: Pixels
) -> tuple[list[Pixels], Integers]:
    """With the right action for each, or `VOID` where the annotations do not say."""
    if pipeline.design.task == "images":
        return [filtered], site.labels[[row]]
    regions = pipeline.regions(filtered, pipeline.maps(filtered))
    if regions.owners is None:
        regions, actions = _with_true_boxes(regions, site, row)
    else:
        truth = true_map(site, row, "masks", *filtered.shape[1::-1])
        votes = [truth[regions.owners == region] for region in range(len(regions.corners))]
        actions = np.array([np.bincount(each - VOID).argmax() + VOID for each in votes], int)
    return pipeline.patches(filtered, regions), actions


def _with_true_boxes(found: Regions, site: ImageSite, row: int) -> tuple[Regions, Integers]:
    """So that the head also learns the objects that SegNet misses."""
    (corners, labels, _), ignored = true_objects(site, row)
    boxes = np.concatenate([found.corners, corners])
    fits = np.column_stack([box_overlaps(boxes, corners, ignored), [_SAME_OBJECT_IOU] * len(boxes)])
    actions = np.append(np.where(ignored, VOID, labels), site.classes)[fits.argmax(axis=1)]
    return found._replace(corners=boxes), actions
