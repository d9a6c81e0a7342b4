"""Face finders: OpenCV's YuNet, and scikit-image's frontal cascade where YuNet cannot be had."""

import hashlib
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import cv2
import numpy as np

from fedflock.arrays import Floats, Pixels
from fedflock.errors import FedflockError
from fedflock.features.hub import fetch

FinderName = Literal["yunet", "cascade"]

YUNET_VARIABLE = "FEDFLOCK_YUNET"
_YUNET_REPOSITORY = "opencv/face_detection_yunet"
_YUNET_FILE = "face_detection_yunet_2023mar.onnx"
_YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_SAME_FACE = 0.5


class Box(NamedTuple):
    """In pixels, from the top left corner."""

    x: float
    y: float
    width: float
    height: float

    def overlap(self, other: "Box") -> float:
        """The share of the smaller box that lies within the other."""
        across = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        down = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        smaller = min(self.width * self.height, other.width * other.height)
        return max(across, 0) * max(down, 0) / max(smaller, 1)


class FaceFinder(Protocol):
    def __call__(self, image: Pixels, *, everyone: bool = False) -> list[Box]:
        """The faces in an RGB image, largest first.

        Unless `everyone` is wanted, a finder may stop once it has the large ones.
        """


class YuNet:
    _LONG_SIDE = 320

    def __init__(self, weights: Path) -> None:
        self._weights = weights
        self._per_thread = threading.local()

    def __call__(self, image: Pixels, *, everyone: bool = False) -> list[Box]:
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
    _SECOND_LOOK = 64

    def __init__(self) -> None:
        from skimage import data, feature

        self._cascade = feature.Cascade(data.lbp_frontal_face_cascade_filename())

    def __call__(self, image: Pixels, *, everyone: bool = False) -> list[Box]:
        grey = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), dtype=np.uint8)
        faces: list[Box] = []
        for short_side, largest in self._PASSES:
            small, scale = _shrink(grey, short_side / min(grey.shape))
            if min(small.shape) <= self._WINDOW:
                break
            faces += _largest_first(self._detect(small, largest) / scale)
            if faces and not everyone:
                break
        if everyone:  # Trying so many places makes mistakes, and few survive a second look.
            return _distinct([face for face in faces if self._is_face_mirrored(grey, face)])
        return faces

    def _is_face_mirrored(self, grey: Pixels, face: Box) -> bool:
        side = round(1.5 * face.width)
        centre = face.x + face.width / 2, face.y + face.height / 2
        around = np.asarray(cv2.getRectSubPix(grey, (side, side), centre), np.uint8)
        small, _ = _shrink(around, self._SECOND_LOOK / side)
        return bool(len(self._detect(small[:, ::-1], self._SECOND_LOOK, neighbours=3)))

    def _detect(self, grey: Pixels, largest: int, neighbours: int = 4) -> Floats:
        found = self._cascade.detect_multi_scale(
            grey,
            scale_factor=1.12,
            step_ratio=1,
            min_size=(self._WINDOW, self._WINDOW),
            max_size=(largest, largest),
            min_neighbor_number=neighbours,
        )
        return np.array([[face[key] for key in ("c", "r", "width", "height")] for face in found])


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


def finder_at_hand() -> FinderName:
    """As `best_finder`, but without trying a download."""
    from huggingface_hub import constants

    cached = Path(constants.HF_HUB_CACHE, f"models--{_YUNET_REPOSITORY.replace('/', '--')}")
    is_here = YUNET_VARIABLE in os.environ or any(cached.glob(f"snapshots/*/{_YUNET_FILE}"))
    return best_finder() if is_here else "cascade"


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


def _distinct(faces: list[Box]) -> list[Box]:
    """Two passes may find the same face, or a smaller one in its features."""
    kept: list[Box] = []
    for face in _largest_first(faces):
        if all(face.overlap(larger) < _SAME_FACE for larger in kept):
            kept.append(face)
    return kept
