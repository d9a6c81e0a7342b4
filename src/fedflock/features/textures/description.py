"""Eqs. 29 to 33: each map's co-occurrence and skeleton features, end to end."""

from collections.abc import Sequence

import cv2
import numpy as np
from skimage.feature import graycomatrix, graycoprops

from fedflock.arrays import Floats, Pixels
from fedflock.features.textures import skeletons
from fedflock.features.textures.maps import LEVELS, MAPS, texture_maps

VERSION = 1
"""Part of the key of cached features: raise it whenever their values change."""
PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation")
ANGLES = np.arange(4) * np.pi / 4
WIDTH = MAPS * (len(PROPERTIES) * len(ANGLES) + skeletons.WIDTH)


def describe_textures(patches: Sequence[Pixels]) -> Floats:
    """A row of `WIDTH` for each of one or more RGB patches."""
    greys = (np.asarray(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), np.uint8) for patch in patches)
    maps = [levels for grey in greys for levels in texture_maps(grey)]
    shapes = np.array([skeletons.skeleton_features(levels) for levels in maps])
    return np.hstack([cooccurrence_features(maps), shapes]).reshape(len(patches), WIDTH)


def cooccurrence_features(maps: Sequence[Pixels]) -> Floats:
    """A row for each map: every property at every angle, between neighbouring pixels."""
    matrices = [graycomatrix(levels, [1], ANGLES, LEVELS, symmetric=True) for levels in maps]
    # As if each map were another distance, so that one call serves them all.
    stacked = np.concatenate(matrices, axis=2)
    return np.hstack([graycoprops(stacked, name) for name in PROPERTIES])
