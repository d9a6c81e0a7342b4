"""The stages in order: filter, SegNet, regions, features, head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fedflock.arrays import Floats, Pixels
from fedflock.features.pipeline.design import Design
from fedflock.features.pipeline.regions import (
    MOST_REGIONS,
    Regions,
    cut_patches,
    find_boxes,
    find_segments,
)
from fedflock.features.textures.description import describe_textures

Describer = Callable[[Sequence[Pixels]], Floats]
"""A row of features for each of one or more patches."""

_FILTER_DIAMETER = 5
_TONAL_SIGMA = 25
_SPATIAL_SIGMA = 1.5
_LARGEST_HALF = 6e4


def bilateral(pixels: Pixels) -> Pixels:
    """Eq. 2."""
    smooth = cv2.bilateralFilter(pixels, _FILTER_DIAMETER, _TONAL_SIGMA, _SPATIAL_SIGMA)
    return np.asarray(smooth, np.uint8)


def halved(features: Floats) -> Floats:
    return features.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16)


@dataclass(frozen=True)
class Pipeline:
    """The design says which of the functions are ever called."""

    design: Design
    segnet: Callable[[Pixels], Floats]
    backbone: Describer
    head: Callable[[Floats], Floats]
    textures: Describer = describe_textures

    def __call__(self, pixels: Pixels) -> list[Floats]:
        """Of a preprocessed image: the outputs of a classifier, a detector or a segmenter."""
        pixels = bilateral(pixels)
        if self.design.task == "images":
            return [self._name([pixels])[0]]
        maps = self.maps(pixels)
        if self.design.task == "objects":
            return self._objects(pixels, self.regions(pixels, maps))
        return [self._painted(pixels, maps) if self.design.description else maps]

    def maps(self, filtered: Pixels) -> Floats:
        """SegNet's probabilities, (labels, rows, columns)."""
        assert self.design.segnet
        return self.segnet(self.design.segnet(filtered).pixels)

    def regions(self, filtered: Pixels, maps: Floats) -> Regions:
        find = find_boxes if self.design.task == "objects" else find_segments
        return find(maps, *filtered.shape[1::-1])

    def patches(self, filtered: Pixels, regions: Regions) -> list[Pixels]:
        assert self.design.description
        return cut_patches(filtered, regions, self.design.description.patch)

    def states(self, patches: Sequence[Pixels]) -> Floats:
        """Eq. 34, in the half precision that sites store it in."""
        assert self.design.description
        parts = [self.textures(patches)] if self.design.description.textures else []
        return halved(np.hstack([*parts, self.backbone(patches)]))

    def _name(self, patches: Sequence[Pixels]) -> Floats:
        return np.array([self.head(state) for state in self.states(patches).astype(np.float32)])

    def _objects(self, filtered: Pixels, regions: Regions) -> list[Floats]:
        """As maps with a cell for each region."""
        scores = regions.evidence
        if self.design.description and len(scores):
            # The last action rejects a region.
            named = self._name(self.patches(filtered, regions))[:, :-1]
            scores = named * scores.max(axis=1, keepdims=True)
        unused = (0, 0), (0, MOST_REGIONS - len(scores))
        return [np.pad(each.T, unused)[..., None] for each in (scores, regions.corners)]

    def _painted(self, filtered: Pixels, maps: Floats) -> Floats:
        """Regions too small to describe keep SegNet's probabilities."""
        regions = self.regions(filtered, maps)
        assert regions.owners is not None
        painted = np.array([cv2.resize(plane, filtered.shape[1::-1]) for plane in maps])
        if patches := self.patches(filtered, regions):
            inside = regions.owners >= 0
            painted[:, inside] = self._name(patches).T[:, regions.owners[inside]]
        return painted
