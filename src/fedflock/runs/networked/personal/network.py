"""Adapt a network by fine-tuning it briefly, and measuring its normalisation at the site."""

import numpy as np
import onnx
import torch

from fedflock.data.splits import Cells
from fedflock.features.pretrained import to_onnx
from fedflock.features.runtime import OUTPUT
from fedflock.learners.network.predictor import Predictor
from fedflock.learners.network.requests import MeasureStatistics, Score, Train
from fedflock.learners.network.start import trained_model
from fedflock.learners.site import ImageSite
from fedflock.runs.networked.personal.tuning import STEPS, brief_steps

STRENGTHS = (3e-4, 3e-3)
"""AdamW's starting rates."""

_BATCH_SIZE = 32


def adapt(score: Score, cells: Cells, site: ImageSite, strength: float) -> Score:
    shared = {name: value for name, value in score if name not in ("arrays", "temperature")}
    shared |= {"cells": cells, "seed": (0,)}
    weights, samples = score.arrays["weights"], len(site.rows_in(cells))
    update = Train(
        **shared | brief_steps(cells, samples, _BATCH_SIZE, strength),
        augment=0.5,
        label_smoothing=0.1,
        arrays={"weights": weights, "class_weights": np.ones(site.classes, np.float32)},
    ).answer(site)["update"]
    model = {"weights": weights + update / samples}
    measure = MeasureStatistics(**shared, share=min(STEPS * _BATCH_SIZE / samples, 1), arrays=model)
    statistics = measure.answer(site)["statistics"] / samples
    return score.model_copy(update={"arrays": model | {"statistics": statistics}})


def export(score: Score) -> onnx.ModelProto:
    model = trained_model(score.architecture, score.arrays)
    predictor = Predictor(model, score.mirror, score.temperature)
    whole = torch.nn.Sequential(predictor, torch.nn.Softmax(dim=1))
    return to_onnx(whole, score.preprocessing.shape, [OUTPUT])
