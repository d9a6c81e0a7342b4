"""Hierarchical skeleton features: a shape's skeleton, pruned by discrete curve evolution.

After Bai, Latecki & Liu (2007). The outline is simplified to a few corners, which cut it into
arcs. A skeleton point survives if it lies between two different arcs.
"""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.morphology import skeletonize

from fedflock.arrays import Floats, Integers, Pixels

CORNERS = (12, 6, 3)
"""What is left of the outline at each level of the hierarchy."""
WIDTH = 2 + 3 * (1 + len(CORNERS))

Point = Sequence[float]
_JITTER = 2
"""In pixels. The evolution would begin by removing smaller wiggles, but one at a time."""
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def skeleton_features(levels: Pixels) -> Floats:
    """Of the largest shape that stands out in a map: its area and outline, then each skeleton's
    length, mean radius and widest radius. All are relative to the map's side.
    """
    smooth = cv2.blur(levels.astype(np.float32), (3, 3))
    # The margin keeps rounding from making shapes in a flat map.
    raised = (smooth > smooth.mean() + 1e-3).view(np.uint8)
    outlines, _ = cv2.findContours(raised, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return np.zeros(WIDTH)
    outline, side = max(outlines, key=cv2.contourArea)[:, 0], len(levels)
    features = [cv2.contourArea(outline) / side, len(outline) / 4]
    for radii in (radius[kept] for radius, kept in pruned_skeletons(outline, levels.shape)):
        features += [len(radii), radii.sum() / max(len(radii), 1), radii.max(initial=0)]
    return np.array(features) / side


def pruned_skeletons(
    outline: Integers, shape: Sequence[int]
) -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
    """The distance to a closed outline of (x, y) pixels, with its whole skeleton and then with
    what is left of that at each of `CORNERS`.
    """
    xs, ys = outline.T
    inside = cv2.fillPoly(np.zeros(shape, np.uint8), [outline], 1)
    off_outline = np.ones(shape, np.uint8)
    off_outline[ys, xs] = 0
    distances = cv2.distanceTransformWithLabels(
        off_outline, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    radius, nearest = np.asarray(distances[0], np.float32), np.asarray(distances[1], np.intp)
    places = np.zeros(len(outline) + 1, np.intp)
    places[nearest[ys, xs]] = np.arange(len(outline))
    along = places[nearest]  # For each pixel, how far along the outline its nearest point lies.
    skeleton = skeletonize(inside.view(bool))
    yield radius, skeleton

    polygon = np.asarray(cv2.approxPolyDP(outline, _JITTER, closed=True), int)[:, 0]
    corners = sorted(along[polygon[:, 1], polygon[:, 0]].tolist())
    for count in CORNERS:
        corners = [corners[kept] for kept in evolve(outline[corners].tolist(), count)]
        arcs = np.searchsorted(corners, np.arange(len(outline)), "right") % len(corners)
        borders = cv2.morphologyEx(arcs.astype(np.uint8)[along], cv2.MORPH_GRADIENT, _NEIGHBOURS)
        yield radius, skeleton & (borders > 0)


def evolve(polygon: Sequence[Point], count: int) -> list[int]:
    """Drop the least relevant corner until `count` are left, and give their places."""
    kept = list(range(len(polygon)))

    def relevance_at(place: int) -> float:
        before, corner, after = (kept[(place + step) % len(kept)] for step in (-1, 0, 1))
        return relevance(polygon[before], polygon[corner], polygon[after])

    relevances = list(map(relevance_at, kept)) if len(kept) > count else []
    while len(kept) > count:
        least = relevances.index(min(relevances))
        del kept[least], relevances[least]
        for place in (least - 1, least % len(kept)):
            relevances[place] = relevance_at(place)
    return kept


def relevance(before: Point, corner: Point, after: Point) -> float:
    """Eq. 28: the angle turned, times the product of the two sides over their sum."""
    entering = math.atan2(corner[1] - before[1], corner[0] - before[0])
    leaving = math.atan2(after[1] - corner[1], after[0] - corner[0])
    first, second = math.dist(before, corner), math.dist(corner, after)
    turn = abs(math.remainder(leaving - entering, math.tau))
    return turn * first * second / (first + second or 1)
