"""An exported model: one ONNX file that carries its labels and its preprocessing."""

import json
import os
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from fedflock.arrays import Floats, Pixels
from fedflock.errors import FedflockError
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.runtime import INPUT, open_session
from fedflock.records import Record

MODEL_FILE = "model.onnx"
CARD_KEY = "fedflock"
FORMAT = 1


class ModelCard(Record):
    """Stored as JSON in the ONNX file's metadata."""

    format: Literal[1] = 1
    task: Literal["images"] = "images"
    labels: list[str] = Field(min_length=2)
    label_map: dict[str, str] = Field(default_factory=dict)
    preprocessing: Preprocessing


class Answer(NamedTuple):
    label: str
    confidence: float
    probabilities: Floats
    """In the order of the model's labels."""
    face_missing: bool
    """Whether the model crops faces and found none, so that it judged the portrait crop."""


class Model:
    """Call it with an RGB array, (height, width, 3) of uint8. Threads can share it."""

    def __init__(self, content: bytes, name: str = "The model") -> None:
        try:
            # From bytes, a graph cannot name other files to load.
            self._session = open_session(content)
            stored = json.loads(self._session.get_modelmeta().custom_metadata_map[CARD_KEY])
            if stored["format"] > FORMAT:
                raise FedflockError(f"{name} comes from a newer fedflock: upgrade to use it.")
            self.card = ModelCard.model_validate(stored)
        except FedflockError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise FedflockError(
                f"{name} is damaged or not a fedflock model: give a run folder or its {MODEL_FILE}."
            ) from error

    @property
    def labels(self) -> list[str]:
        return self.card.labels

    def __call__(self, image: Pixels) -> Answer:
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != "uint8" or not image.size:
            raise FedflockError(
                f"Give an RGB array of uint8 shaped (height, width, 3), not {image.dtype} "
                f"shaped {image.shape}."
            )
        pixels, face_missing = self.card.preprocessing(image)
        probabilities = self.probabilities(pixels)
        best = int(probabilities.argmax())
        return Answer(self.labels[best], float(probabilities[best]), probabilities, face_missing)

    def probabilities(self, pixels: Pixels) -> Floats:
        """Of an image that is already preprocessed."""
        result: Floats = self._session.run(None, {INPUT: pixels[None]})[0][0]
        return result


def load(run: str | os.PathLike[str]) -> Model:
    """Open a run folder's model, or an ONNX file that a run wrote."""
    path = Path(run)
    file = path / MODEL_FILE if path.is_dir() else path
    if file.is_file():
        return Model(file.read_bytes(), str(file))
    if (path / "settings.toml").is_file():
        raise FedflockError(f"The run in {path} is unfinished: finish it with train --resume.")
    raise FedflockError(f"There is no model at {path}: give a run folder or its {MODEL_FILE}.")
