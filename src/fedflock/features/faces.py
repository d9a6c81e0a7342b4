"""Face finders: OpenCV's YuNet, and scikit-image's frontal cascade where YuNet cannot be had."""

import hashlib
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import cv2
import numpy as np

from fedflock.arrays import Pixels
from fedflock.errors import FedflockError
from fedflock.features.hub import fetch

FinderName = Literal["yunet", "cascade"]

YUNET_VARIABLE = "FEDFLOCK_YUNET"
_YUNET_REPOSITORY = "opencv/face_detection_yunet"
_YUNET_FILE = "face_detection_yunet_2023mar.onnx"
_YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"


class Box(NamedTuple):
    """In pixels, from the top left corner."""

    x: float
    y: float
    width: float
    height: float


class FaceFinder(Protocol):
    def __call__(self, image: Pixels) -> list[Box]:
        """The faces in an RGB image, largest first."""


class YuNet:
    _LONG_SIDE = 320

    def __init__(self, weights: Path) -> None:
        self._weights = weights
        self._per_thread = threading.local()

    def __call__(self, image: Pixels) -> list[Box]:
        small, scale = _shrink(image, self._LONG_SIDE / max(image.shape[:2]))
        detector = self._detector()
        detector.setInputSize(small.shape[1::-1])
        _, faces = detector.detect(np.ascontiguousarray(small[..., ::-1]))
        return _largest_first([] if faces is None else faces[:, :4] / scale)

    def _detector(self) -> Any:
        # A detector keeps its input size as state, so threads cannot share one.
        if not hasattr(self._per_thread, "detector"):
            size = (self._LONG_SIDE, self._LONG_SIDE)
            self._per_thread.detector = cv2.FaceDetectorYN.create(str(self._weights), "", size, 0.6)
        return self._per_thread.detector


class Cascade:
    """Finds upright, frontal faces. Large ones are sought first, as that is much quicker."""

    _WINDOW = 24
    _PASSES = ((80, 80), (160, 56))
    """The short side that each pass shrinks to, and the largest face that it looks for there."""

    def __init__(self) -> None:
        from skimage import data, feature

        self._cascade = feature.Cascade(data.lbp_frontal_face_cascade_filename())

    def __call__(self, image: Pixels) -> list[Box]:
        grey = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), dtype=np.uint8)
        for short_side, largest in self._PASSES:
            small, scale = _shrink(grey, short_side / min(grey.shape))
            if min(small.shape) <= self._WINDOW:
                break
            found = self._cascade.detect_multi_scale(
                small,
                scale_factor=1.12,
                step_ratio=1,
                min_size=(self._WINDOW, self._WINDOW),
                max_size=(largest, largest),
            )
            if found:
                boxes = [[face[key] for key in ("c", "r", "width", "height")] for face in found]
                return _largest_first(np.array(boxes) / scale)
        return []


@cache
def face_finder(name: FinderName) -> FaceFinder:
    return YuNet(_yunet_weights()) if name == "yunet" else Cascade()


def best_finder() -> FinderName:
    """YuNet if its weights can be had, and otherwise the cascade."""
    try:
        face_finder("yunet")
    except FedflockError:
        if YUNET_VARIABLE in os.environ:
            raise
        return "cascade"
    return "yunet"


def _yunet_weights() -> Path:
    remedy = f"set {YUNET_VARIABLE} to the path of {_YUNET_FILE}"
    given = os.environ.get(YUNET_VARIABLE)
    path = Path(given) if given else fetch(_YUNET_REPOSITORY, _YUNET_FILE, remedy)
    if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != _YUNET_SHA256:
        raise FedflockError(f"{path} is not the YuNet face finder: {remedy}.")
    return path


def _shrink(image: Pixels, scale: float) -> tuple[Pixels, float]:
    if scale >= 1:
        return image, 1.0
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8), scale


def _largest_first(rows: Any) -> list[Box]:
    boxes = (Box(*map(float, row)) for row in rows)
    return sorted(boxes, key=lambda box: (-box.width * box.height, box))
