"""Write a fitted model as ONNX, and check that the file answers as the model does."""

import cv2
import numpy as np
import onnx

from fedflock.features.preprocessing import Preprocessing
from fedflock.inference.model import CARD_KEY, Model, ModelCard
from fedflock.learners.learner import Fitted

_IMAGES_CHECKED = 4
_TOLERANCE = 0.01


def export_model(fitted: Fitted, labels: list[str], label_map: dict[str, str]) -> bytes:
    card = ModelCard(labels=labels, label_map=label_map, preprocessing=fitted.preprocessing)
    graph = fitted.export()
    onnx.helper.set_model_props(graph, {CARD_KEY: card.model_dump_json()})
    content = bytes(graph.SerializeToString())
    exported = Model(content)
    for seed in range(_IMAGES_CHECKED):
        pixels = _synthetic_image(fitted.preprocessing, seed)
        difference = np.abs(exported.probabilities(pixels) - fitted.probabilities(pixels)).max()
        if not difference <= _TOLERANCE:
            raise RuntimeError(f"The exported model differs from the trained one by {difference}.")
    return content


def _synthetic_image(preprocessing: Preprocessing, seed: int) -> np.typing.NDArray[np.uint8]:
    """Smooth noise: the coordinator holds no real image."""
    size, _, channels = preprocessing.shape
    coarse = np.random.default_rng(seed).integers(256, size=(6, 6, channels), dtype=np.uint8)
    return np.asarray(cv2.resize(coarse, (size, size)), np.uint8).reshape(preprocessing.shape)
