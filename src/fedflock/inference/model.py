"""An exported model: one ONNX file that carries its labels and its preprocessing."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedflock.arrays import Floats, Integers, Pixels
from fedflock.errors import FedflockError
from fedflock.features.runtime import FEATURES, INPUT, open_session
from fedflock.features.scenes import LEAST_CONFIDENCE, Objects, find_objects, label_pixels
from fedflock.inference.cards import (
    CARD_KEY,
    FORMAT,
    PIPELINE_KEY,
    Card,
    MaskCard,
    ModelCard,
    ObjectCard,
    TableCard,
    parse_card,
)

if TYPE_CHECKING:
    from fedflock.inference.signals import SignalModel

    AnyModel: TypeAlias = "Model | SceneModel | SignalModel | TableModel"

MODEL_FILE = "model.onnx"


class Answer(NamedTuple):
    label: str
    confidence: float
    probabilities: Floats
    """In the order of the model's labels."""
    face_missing: bool
    """Whether the model crops faces and found none, so that it judged the portrait crop."""


class Detection(NamedTuple):
    """A box in pixels, from the top left corner of the upright image."""

    label: str
    confidence: float
    x1: float
    y1: float
    x2: float
    y2: float


def detections(objects: Objects, labels: list[str], width: int, height: int) -> list[Detection]:
    boxes = (objects.corners * (width, height, width, height)).tolist()
    found = zip(objects.labels.tolist(), objects.confidences.tolist(), boxes, strict=True)
    return [Detection(labels[place], confidence, *box) for place, confidence, box in found]


class OnnxModel:
    """Threads can share a model."""

    card: Card

    def __init__(self, session: Any, card: Card) -> None:
        self._session, self.card = session, card

    @property
    def labels(self) -> list[str]:
        return self.card.labels

    def probabilities(self, sample: NDArray[Any]) -> Floats:
        """Of one sample that is already preprocessed."""
        name = FEATURES if self.card.task in ("signals", "table") else INPUT
        result: Floats = self._session.run(None, {name: sample[None]})[0][0]
        return result

    def answer(self, probabilities: Floats, face_missing: bool = False) -> Answer:
        best = int(probabilities.argmax())
        return Answer(self.labels[best], float(probabilities[best]), probabilities, face_missing)


class Model(OnnxModel):
    """Call it with an RGB array, (height, width, 3) of uint8."""

    card: ModelCard

    def __call__(self, image: Pixels) -> Answer:
        pixels, face_missing = self.card.preprocessing(_require_rgb(image))
        return self.answer(self.probabilities(pixels), face_missing)


class ObjectModel(OnnxModel):
    """Call it with an RGB array, (height, width, 3) of uint8, for its boxes, likeliest first."""

    card: ObjectCard

    def __call__(self, image: Pixels, min_confidence: float | None = None) -> list[Detection]:
        """By default, those that reach the card's working threshold."""
        least = self.card.threshold if min_confidence is None else min_confidence
        objects = self.objects(image, least)
        height, width = np.shape(image)[:2]
        return detections(objects, self.labels, width, height)

    def objects(self, image: Pixels, least: float = LEAST_CONFIDENCE) -> Objects:
        """In fractions of the image, as they are scored."""
        corners, labels, confidences = self._find(_require_rgb(image))
        kept = confidences >= least
        return Objects(corners[kept], labels[kept], confidences[kept])

    def _find(self, image: Pixels) -> Objects:
        pixels = self.card.preprocessing(image).pixels
        probabilities, corners = self._session.run(None, {INPUT: pixels[None]})
        return find_objects(probabilities[0], corners[0])


class MaskModel(OnnxModel):
    """Call it with an RGB array, (height, width, 3) of uint8, for a mask of the card's `values`."""

    card: MaskCard

    def __call__(self, image: Pixels) -> Integers:
        return self.as_values(self.places(image))

    def places(self, image: Pixels, size: tuple[int, int] | None = None) -> Integers:
        """Each pixel's place in `labels`, at the image's own (width, height) or at another."""
        height, width = _require_rgb(image).shape[:2]
        return self._label(np.asarray(image), *(size or (width, height)))

    def as_values(self, places: Integers) -> Integers:
        values = self.card.values
        mask: Integers = np.array(values, np.min_scalar_type(max(values)))[places]
        return mask

    def _label(self, image: Pixels, width: int, height: int) -> Integers:
        probabilities = self.probabilities(self.card.preprocessing(image).pixels)
        return label_pixels(probabilities, width, height)


SceneModel = ObjectModel | MaskModel


def _require_rgb(image: Pixels) -> Pixels:
    image = np.asarray(image)
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != "uint8" or not image.size:
        raise FedflockError(
            f"Give an RGB array of uint8 shaped (height, width, 3), not {image.dtype} "
            f"shaped {image.shape}."
        )
    return image


class VectorModel(OnnxModel):
    def answers(self, vectors: Floats) -> list[Answer]:
        (batch,) = self._session.run(None, {FEATURES: np.asarray(vectors, np.float32)})
        return [self.answer(probabilities) for probabilities in batch]


class TableModel(VectorModel):
    """Call it with an array that has the `columns`, and NaN for gaps."""

    card: TableCard

    @property
    def columns(self) -> tuple[str, ...]:
        return self.card.preprocessing.names

    def __call__(self, rows: Floats) -> list[Answer | None]:
        """None for a row with no value at all."""
        if np.ndim(rows) != 2 or np.shape(rows)[1] != len(self.columns):
            raise FedflockError(
                f"Give an array of rows with the columns {', '.join(self.columns)}."
            )
        answers = zip(self.answers(rows), np.ravel(np.isnan(rows).all(axis=1)), strict=True)
        return [None if is_empty else answer for answer, is_empty in answers]


_MODELS: dict[str, type[Model | SceneModel | TableModel]] = {
    "images": Model,
    "objects": ObjectModel,
    "masks": MaskModel,
    "table": TableModel,
}


def open_model(content: bytes, name: str = "The model") -> "AnyModel":
    try:
        # From bytes, a graph cannot name other files to load.
        session = open_session(content)
        metadata = session.get_modelmeta().custom_metadata_map
        stored = json.loads(metadata[CARD_KEY])
        if stored["format"] > FORMAT:
            raise FedflockError(f"{name} comes from a newer fedflock: upgrade to use it.")
        card = parse_card(stored)
        if PIPELINE_KEY in metadata:
            from fedflock.inference.pipeline import PipelineSession  # scikit-image loads slowly.

            session = PipelineSession(session, metadata[PIPELINE_KEY])
    except FedflockError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise FedflockError(
            f"{name} is damaged or not a fedflock model: give a run folder or its {MODEL_FILE}."
        ) from error
    if card.task == "signals":
        from fedflock.inference.signals import SignalModel  # SciPy's filters are slow to import.

        return SignalModel(session, card)
    return _MODELS[card.task](session, card)


def load(run: str | os.PathLike[str]) -> "AnyModel":
    """Open a run folder's model, or an ONNX file that a run wrote."""
    path = Path(run)
    file = path / MODEL_FILE if path.is_dir() else path
    if file.is_file():
        return open_model(file.read_bytes(), str(file))
    if (path / "settings.toml").is_file():
        raise FedflockError(f"The run in {path} is unfinished: finish it with --resume.")
    raise FedflockError(f"There is no model at {path}: give a run folder or its {MODEL_FILE}.")


def as_model(run: "str | os.PathLike[str] | AnyModel") -> "AnyModel":
    return load(run) if isinstance(run, str | os.PathLike) else run


def check_min_confidence(model: "AnyModel | None", least: float | None) -> None:
    if least is None:
        return
    if not isinstance(model, ObjectModel):
        raise FedflockError("--min-confidence is for a detector's boxes: leave it off.")
    if not 0 <= least <= 1:
        raise FedflockError(f"--min-confidence is {least:g}: give 0 to 1.")
