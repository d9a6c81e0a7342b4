"""An exported model: one ONNX file that carries its labels and its preprocessing."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedflock.arrays import Floats, Pixels
from fedflock.errors import FedflockError
from fedflock.features.runtime import FEATURES, INPUT, open_session
from fedflock.inference.cards import CARD_KEY, FORMAT, Card, ModelCard, TableCard, parse_card

if TYPE_CHECKING:
    from fedflock.inference.signals import SignalModel

    AnyModel: TypeAlias = "Model | SignalModel | TableModel"

MODEL_FILE = "model.onnx"


class Answer(NamedTuple):
    label: str
    confidence: float
    probabilities: Floats
    """In the order of the model's labels."""
    face_missing: bool
    """Whether the model crops faces and found none, so that it judged the portrait crop."""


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
        name = INPUT if self.card.task == "images" else FEATURES
        result: Floats = self._session.run(None, {name: sample[None]})[0][0]
        return result

    def _answer(self, probabilities: Floats, face_missing: bool = False) -> Answer:
        best = int(probabilities.argmax())
        return Answer(self.labels[best], float(probabilities[best]), probabilities, face_missing)


class Model(OnnxModel):
    """Call it with an RGB array, (height, width, 3) of uint8."""

    card: ModelCard

    def __call__(self, image: Pixels) -> Answer:
        image = np.asarray(image)
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != "uint8" or not image.size:
            raise FedflockError(
                f"Give an RGB array of uint8 shaped (height, width, 3), not {image.dtype} "
                f"shaped {image.shape}."
            )
        pixels, face_missing = self.card.preprocessing(image)
        return self._answer(self.probabilities(pixels), face_missing)


class VectorModel(OnnxModel):
    def answers(self, vectors: Floats) -> list[Answer]:
        (batch,) = self._session.run(None, {FEATURES: np.asarray(vectors, np.float32)})
        return [self._answer(probabilities) for probabilities in batch]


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


def open_model(content: bytes, name: str = "The model") -> "AnyModel":
    try:
        # From bytes, a graph cannot name other files to load.
        session = open_session(content)
        stored = json.loads(session.get_modelmeta().custom_metadata_map[CARD_KEY])
        if stored["format"] > FORMAT:
            raise FedflockError(f"{name} comes from a newer fedflock: upgrade to use it.")
        card = parse_card(stored)
    except FedflockError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise FedflockError(
            f"{name} is damaged or not a fedflock model: give a run folder or its {MODEL_FILE}."
        ) from error
    if card.task == "signals":
        from fedflock.inference.signals import SignalModel  # SciPy's filters are slow to import.

        return SignalModel(session, card)
    return Model(session, card) if card.task == "images" else TableModel(session, card)


def load(run: str | os.PathLike[str]) -> "AnyModel":
    """Open a run folder's model, or an ONNX file that a run wrote."""
    path = Path(run)
    file = path / MODEL_FILE if path.is_dir() else path
    if file.is_file():
        return open_model(file.read_bytes(), str(file))
    if (path / "settings.toml").is_file():
        raise FedflockError(f"The run in {path} is unfinished: finish it with train --resume.")
    raise FedflockError(f"There is no model at {path}: give a run folder or its {MODEL_FILE}.")
