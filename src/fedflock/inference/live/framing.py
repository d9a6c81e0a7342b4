"""What a model's labels and crop say it should be shown of a frame."""

from collections.abc import Sequence

from fedflock.arrays import Pixels
from fedflock.data.names import is_common_label
from fedflock.features.faces import Box, FinderName
from fedflock.features.preprocessing import FACE_MARGIN, Preprocessing, cut_square

_AHEAD = ("front", "frontal", "forward", "straight", "ahead", "centre", "center")
_ASIDE = frozenset({"left", "right", "up", "down", "away"})
_SCENE = (8 / 3, 2)
"""The width and height of a head-and-shoulders picture, in faces, as in Pointing'04."""


def label_for_ahead(labels: Sequence[str]) -> str | None:
    """The label of a head that faces the camera, if these are head poses."""
    if _ASIDE.isdisjoint(labels):
        return None
    return next((label for label in _AHEAD if label in labels), None)


def is_about_faces(labels: Sequence[str], preprocessing: Preprocessing) -> bool:
    """Whether the model crops faces, or its labels are head poses or mostly expressions."""
    expressions = sum(is_common_label(label) and label not in _ASIDE for label in labels)
    return bool(
        preprocessing.crop == "face" or label_for_ahead(labels) or 2 * expressions >= len(labels)
    )


class FaceFraming:
    """Prepares one face of a frame as the model's training images were."""

    def __init__(self, labels: Sequence[str], trained: Preprocessing, finder: FinderName) -> None:
        self._margin = FACE_MARGIN[finder]
        is_whole_pose = trained.crop == "whole" and label_for_ahead(labels) is not None
        self._needs_scene = trained.crop == "portrait" or is_whole_pose
        uncropped = trained.model_copy(update={"crop": "whole"})
        self._prepare = trained if self._needs_scene else uncropped

    def __call__(self, image: Pixels, face: Box) -> Pixels:
        part = _scene(image, face) if self._needs_scene else cut_square(image, face, self._margin)
        return self._prepare(part).pixels


def _scene(image: Pixels, face: Box) -> Pixels:
    side = max(face.width, face.height)
    columns = _around(face.x + face.width / 2, _SCENE[0] * side, image.shape[1])
    rows = _around(face.y + face.height / 2, _SCENE[1] * side, image.shape[0])
    return image[rows, columns]


def _around(centre: float, length: float, limit: int) -> slice:
    start = max(0, round(min(centre - length / 2, limit - length)))
    return slice(start, start + max(1, round(length)))
