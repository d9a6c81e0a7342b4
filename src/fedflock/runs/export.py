"""Write a fitted model as ONNX, and check that the file answers as the model does."""

from typing import Any

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from fedflock.features.columns import Columns
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.vectors import Vectoriser
from fedflock.inference.cards import CARD_KEY, Card, ModelCard, SignalCard, TableCard
from fedflock.inference.model import open_model
from fedflock.learners.learner import Fitted
from fedflock.settings.schema import DataSettings

_SAMPLES_CHECKED = 4
_TOLERANCE = 0.01


def export_model(fitted: Fitted, labels: list[str], data: DataSettings) -> bytes:
    content = with_card(fitted.export(), fitted.preprocessing, labels, data)
    exported = open_model(content)
    for seed in range(_SAMPLES_CHECKED):
        sample = _synthetic_sample(fitted.preprocessing, seed)
        difference = np.abs(exported.probabilities(sample) - fitted.probabilities(sample)).max()
        if not difference <= _TOLERANCE:
            raise RuntimeError(f"The exported model differs from the trained one by {difference}.")
    return content


def with_card(
    graph: onnx.ModelProto,
    preprocessing: Preprocessing | Vectoriser,
    labels: list[str],
    data: DataSettings,
) -> bytes:
    common: dict[str, Any] = {"labels": labels, "label_map": data.label_map}
    card: Card
    if isinstance(preprocessing, Preprocessing):
        card = ModelCard(**common, preprocessing=preprocessing)
    elif isinstance(preprocessing, Columns):
        common |= data.model_dump(include={"label_column", "subject_column"})
        card = TableCard(**common, preprocessing=preprocessing)
    else:
        card = SignalCard(**common, preprocessing=preprocessing)
    onnx.helper.set_model_props(graph, {CARD_KEY: card.model_dump_json()})
    return bytes(graph.SerializeToString())


def _synthetic_sample(preprocessing: Preprocessing | Vectoriser, seed: int) -> NDArray[Any]:
    """Smooth noise, or numbers with gaps: the coordinator holds no real sample."""
    rng = np.random.default_rng(seed)
    if not isinstance(preprocessing, Preprocessing):
        values = rng.normal(0, 10.0 ** (seed - 1), preprocessing.width).astype(np.float32)
        return np.where(rng.random(len(values)) < 0.2, np.float32(np.nan), values)
    size, _, channels = preprocessing.shape
    coarse = rng.integers(256, size=(6, 6, channels), dtype=np.uint8)
    return np.asarray(cv2.resize(coarse, (size, size)), np.uint8).reshape(preprocessing.shape)
