"""A grey patch as four maps of `LEVELS` levels: SLBT, SURF's response, SIFT and ORB (eq. 26)."""

from collections.abc import Sequence

import cv2
import numpy as np
from skimage.feature import hessian_matrix_det, local_binary_pattern

from fedflock.arrays import Floats, Pixels

LEVELS = 10
"""As many as there are uniform patterns of eight neighbours."""
MAPS = 4

_SURF_SIGMA = 3
"""Gives SURF's first box filter, of nine pixels."""
# The responses that fill the top level.
_STRONG_SURF = 0.01
_STRONG_SIFT = 0.1
_STRONG_ORB = 100
_MOST_KEYPOINTS = 32
_ORB_PATCH = 7
"""OpenCV's 31 would leave no keypoint in a small patch."""


def texture_maps(grey: Pixels) -> list[Pixels]:
    """The patch is a region stretched to a square, which is SLBT's shape-free patch."""
    sift = cv2.SIFT.create(_MOST_KEYPOINTS, contrastThreshold=0.02)
    orb = cv2.ORB.create(
        _MOST_KEYPOINTS,
        nlevels=3,
        edgeThreshold=_ORB_PATCH // 2 + 1,
        patchSize=_ORB_PATCH,
        scoreType=cv2.ORB_FAST_SCORE,
        fastThreshold=10,
    )
    return [
        local_binary_pattern(grey, 8, 1, "uniform").astype(np.uint8),
        _levels(np.abs(hessian_matrix_det(grey, _SURF_SIGMA)) / _STRONG_SURF),
        draw_keypoints(sift.detect(grey), grey.shape, _STRONG_SIFT),
        draw_keypoints(orb.detect(grey), grey.shape, _STRONG_ORB),
    ]


def draw_keypoints(
    keypoints: Sequence[cv2.KeyPoint], shape: Sequence[int], strong: float
) -> Pixels:
    """A disc of each keypoint's size, as bright as its response; the strongest lie on top."""
    canvas = np.zeros(shape, np.float32)
    for point in sorted(keypoints, key=lambda point: point.response):
        centre = round(point.pt[0]), round(point.pt[1])
        cv2.circle(canvas, centre, max(round(point.size / 2), 2), point.response / strong, -1)
    return _levels(canvas)


def _levels(strength: Floats) -> Pixels:
    """By the root, as most responses are weak."""
    return np.minimum(LEVELS * np.sqrt(strength), LEVELS - 1).astype(np.uint8)
