"""SegNet's maps into regions, boxes into the coarse masks it learns from, and regions' patches."""

from typing import NamedTuple

import cv2
import numpy as np
from skimage import measure

from fedflock.arrays import Floats, Integers, Pixels
from fedflock.features.annotations import VOID
from fedflock.features.preprocessing import resize
from fedflock.features.scenes import label_pixels

MOST_REGIONS = 100

_CORE = 0.75
"""The share of a box's sides that is painted, so that touching objects stay apart."""
_THRESHOLDS = (0.25, 0.5, 0.75)
"""A low one finds faint objects whole, and a high one parts close ones."""
_SAME_REGION_IOU = 0.8
_SMALLEST_CORE = 1 / 5000
_SMALLEST_SEGMENT = 1 / 250

_CONTEXT = 0.15


class Regions(NamedTuple):
    corners: Floats
    """(regions, 4), as fractions of the frame."""
    evidence: Floats
    """Of boxes, (regions, labels): SegNet's mean probability, under the label that it found."""
    owners: Integers | None = None
    """Of segments: each pixel's region, or `VOID`."""


def paint_boxes(
    corners: Floats, labels: Integers, background: int, shape: tuple[int, ...]
) -> Integers:
    """Smaller boxes lie on top. Each covers a pixel at least."""
    mask = np.full(shape, background, np.int16)
    size = np.array(shape[::-1])
    cores = _scaled(corners, _CORE) * np.tile(size, 2)
    starts = np.minimum(cores[:, :2].round(), size - 1).astype(int)
    ends = np.maximum(cores[:, 2:].round(), starts + 1).astype(int)
    for box in np.argsort(-(ends - starts).prod(axis=1), kind="stable"):
        mask[starts[box, 1] : ends[box, 1], starts[box, 0] : ends[box, 0]] = labels[box]
    return mask


def find_boxes(maps: Floats, width: int, height: int) -> Regions:
    """Around the connected parts of each label's map. The last map is the background's."""
    boxes, labels, strengths = [], [], []
    for label in np.flatnonzero(maps[:-1].max(axis=(1, 2)) > _THRESHOLDS[0]):
        plane = cv2.resize(maps[label], (width, height), interpolation=cv2.INTER_LINEAR)
        for threshold in _THRESHOLDS:
            _, parts, stats, _ = cv2.connectedComponentsWithStats(
                (plane > threshold).view(np.uint8)
            )
            for part in 1 + np.flatnonzero(stats[1:, 4] >= _SMALLEST_CORE * plane.size):
                x, y, across, down = box = stats[part, :4].tolist()
                window = np.s_[y : y + down, x : x + across]
                boxes.append(box)
                labels.append(label)
                strengths.append(float(plane[window][parts[window] == part].mean()))
    kept = np.array(cv2.dnn.NMSBoxes(boxes, strengths, 0, _SAME_REGION_IOU), int)[:MOST_REGIONS]
    evidence = np.zeros((len(boxes), len(maps) - 1), np.float32)
    evidence[np.arange(len(boxes)), labels] = strengths
    cores = _fractions(np.reshape(boxes, (-1, 4))[kept], width, height)
    return Regions(_scaled(cores, 1 / _CORE).clip(0, 1), evidence[kept])


def find_segments(maps: Floats, width: int, height: int) -> Regions:
    """The larger connected parts of one likeliest label."""
    parts = measure.label(label_pixels(maps, width, height), background=VOID)
    areas = np.bincount(parts.ravel())
    largest = np.argsort(-areas, kind="stable")[:MOST_REGIONS]
    largest = largest[areas[largest] >= _SMALLEST_SEGMENT * parts.size]
    numbers = np.full(len(areas), VOID, np.int8)
    numbers[largest] = np.arange(len(largest))
    owners = numbers[parts]
    boxes = [cv2.boundingRect((owners == each).view(np.uint8)) for each in range(len(largest))]
    return Regions(_fractions(np.reshape(boxes, (-1, 4)), width, height), np.zeros(0), owners)


def cut_patches(pixels: Pixels, regions: Regions, side: int) -> list[Pixels]:
    """Each region with some of its surroundings, stretched to a square.

    Around a segment they are dimmed, which shows its shape.
    """
    size = np.array(pixels.shape[1::-1])
    windows = _scaled(regions.corners, 1 + 2 * _CONTEXT).clip(0, 1) * np.tile(size, 2)
    starts = np.minimum(windows[:, :2], size - 1).astype(int)
    ends = np.maximum(np.ceil(windows[:, 2:]), starts + 1).astype(int)
    patches = []
    for region, ((left, top), (right, bottom)) in enumerate(zip(starts, ends, strict=True)):
        patch = pixels[top:bottom, left:right]
        if regions.owners is not None:
            patch = patch >> (regions.owners[top:bottom, left:right, None] != region)
        patches.append(resize(patch, side, side))
    return patches


def _scaled(corners: Floats, factor: float) -> Floats:
    centres = np.tile(corners[:, :2] + corners[:, 2:], 2) / 2
    return centres + factor * (corners - centres)


def _fractions(boxes: Integers, width: int, height: int) -> Floats:
    """From OpenCV's left, top, width and height."""
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    return (corners / [width, height, width, height]).astype(np.float32)
