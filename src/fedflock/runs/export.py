"""Write a fitted model as ONNX, and check that the file answers as the model does."""

from typing import Any

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from fedflock.data.overview import Overview
from fedflock.features.columns import Columns
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.scenes import Frame
from fedflock.features.vectors import Vectoriser
from fedflock.inference.cards import (
    CARD_KEY,
    Card,
    MaskCard,
    ModelCard,
    ObjectCard,
    SignalCard,
    TableCard,
)
from fedflock.inference.model import open_model
from fedflock.learners.learner import Fitted
from fedflock.settings.schema import DataSettings

_SAMPLES_CHECKED = 4
_TOLERANCE = 0.01


def export_model(fitted: Fitted, overview: Overview, data: DataSettings) -> bytes:
    card = card_for(fitted.preprocessing, overview, data, fitted.threshold)
    content = with_card(fitted.export(), card)
    exported = open_model(content)
    for seed in range(_SAMPLES_CHECKED):
        sample = _synthetic_sample(fitted.preprocessing, seed)
        difference = np.abs(exported.probabilities(sample) - fitted.probabilities(sample)).max()
        if not difference <= _TOLERANCE:
            raise RuntimeError(f"The exported model differs from the trained one by {difference}.")
    return content


def card_for(
    preprocessing: Preprocessing | Frame | Vectoriser,
    overview: Overview,
    data: DataSettings,
    threshold: float = 0,
) -> Card:
    common: dict[str, Any] = {"labels": overview.labels, "label_map": data.label_map}
    if isinstance(preprocessing, Preprocessing):
        return ModelCard(**common, preprocessing=preprocessing)
    if isinstance(preprocessing, Frame):
        if overview.task == "masks":
            common |= {"values": overview.mask_values, "void": data.void}
            return MaskCard(**common, preprocessing=preprocessing)
        return ObjectCard(**common, preprocessing=preprocessing, threshold=threshold)
    if isinstance(preprocessing, Columns):
        common |= data.model_dump(include={"label_column", "subject_column"})
        return TableCard(**common, preprocessing=preprocessing)
    return SignalCard(**common, preprocessing=preprocessing)


def with_card(graph: onnx.ModelProto, card: Card) -> bytes:
    others = {entry.key: entry.value for entry in graph.metadata_props}
    onnx.helper.set_model_props(graph, others | {CARD_KEY: card.model_dump_json()})
    return bytes(graph.SerializeToString())


def _synthetic_sample(preprocessing: Preprocessing | Frame | Vectoriser, seed: int) -> NDArray[Any]:
    """Smooth noise, or numbers with gaps: the coordinator holds no real sample."""
    rng = np.random.default_rng(seed)
    if not isinstance(preprocessing, Preprocessing | Frame):
        values = rng.normal(0, 10.0 ** (seed - 1), preprocessing.width).astype(np.float32)
        return np.where(rng.random(len(values)) < 0.2, np.float32(np.nan), values)
    height, width, channels = preprocessing.shape
    coarse = rng.integers(256, size=(6, 6, channels), dtype=np.uint8)
    return np.asarray(cv2.resize(coarse, (width, height)), np.uint8).reshape(preprocessing.shape)
