"""A frozen backbone's feature maps at several scales, from a cached ONNX graph."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from fedflock.arrays import Floats, Pixels
from fedflock.features.backbones import cached_graph
from fedflock.features.runtime import INPUT, open_session
from fedflock.features.scenes import Frame
from fedflock.records import Record


class PyramidSource(Record):
    backbone: str
    frame: Frame
    finest: Literal[4, 8, 16]
    """The stride, in pixels, below which no map is wanted."""


class Pyramid:
    def __init__(self, path: Path) -> None:
        self.path, self._session = path, open_session(path)
        self.shapes: tuple[tuple[int, int, int], ...] = tuple(
            tuple(output.shape[1:]) for output in self._session.get_outputs()
        )
        """Rows, columns and channels of each map, finest first."""
        self.width = sum(map(math.prod, self.shapes))

    def __call__(self, pixels: Pixels) -> Floats:
        """All the maps of one framed image, end to end."""
        maps = self._session.run(None, {INPUT: pixels[None]})
        return np.concatenate([each.ravel() for each in maps])


@lru_cache(maxsize=4)
def load_pyramid(source: PyramidSource) -> Pyramid:
    def export() -> bytes:
        from fedflock.features.export_pyramid import export_pyramid

        return export_pyramid(source.backbone, source.frame.shape, source.finest)

    return Pyramid(cached_graph(source.model_dump_json(), export))
