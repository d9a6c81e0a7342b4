"""Frozen timm models as ONNX graphs: exported once, cached, and run without torch."""

import hashlib
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fedflock.arrays import Floats, Pixels
from fedflock.features.runtime import INPUT, open_session
from fedflock.files import cache_folder, write_atomically
from fedflock.records import Record

# Part of each cached graph's name: raise it whenever the exported graph changes.
_EXPORT_VERSION = 1
_LOADING = threading.Lock()


class Pass(Record):
    """One run of a backbone over the images, as they are or mirrored."""

    backbone: str
    mirrored: bool = False


class Tap(Record):
    """The pooled feature map that one pass gives at one layer."""

    source: Pass
    layer: str

    def __str__(self) -> str:
        return f"{self.source.backbone.partition('.')[0]} {self.layer}"


class Backbone:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.digest = hashlib.file_digest(file, "sha256").hexdigest()
        session = open_session(path)
        self._session: Any = session
        self.layers: dict[str, slice] = {}
        """Where each layer lies in the features, shallowest first."""
        self.width = 0
        for output in session.get_outputs():
            self.layers[output.name] = slice(self.width, self.width + output.shape[1])
            self.width += output.shape[1]

    def __call__(self, pixels: Pixels, *, mirrored: bool = False) -> Floats:
        """All layers' features of one preprocessed RGB image, end to end."""
        image = np.ascontiguousarray(pixels[None, :, ::-1] if mirrored else pixels[None])
        with _LOADING:
            self._session = session = self._session or open_session(self.path)
        return np.concatenate(session.run(None, {INPUT: image}), axis=1).ravel()

    def unload(self) -> None:
        """Free the weights until the next call."""
        self._session = None


def backbone_path(name: str, size: int) -> Path:
    """Where the graph of a timm model that takes `size`-pixel images is cached."""
    return _graph_path(f"{name!a}/{size}")


def _graph_path(description: str) -> Path:
    key = hashlib.sha256(f"{description}/{_EXPORT_VERSION}".encode()).hexdigest()[:16]
    return cache_folder() / f"backbone-{key}.onnx"


def cached_graph(description: str, export: Callable[[], bytes]) -> Path:
    path = _graph_path(description)
    with _LOADING:
        if not path.exists():
            write_atomically(path, export())
    return path


def load_backbone(name: str, size: int) -> Backbone:
    def export() -> bytes:
        from fedflock.features.export_backbone import export_backbone

        return export_backbone(name, size)

    path = cached_graph(f"{name!a}/{size}", export)
    with _LOADING:
        return _open(path)


_open = cache(Backbone)
