"""The defaults of detectors and segmenters."""

import math
from typing import Any

from fedflock.data.overview import Overview
from fedflock.errors import FedflockError
from fedflock.features.scenes import MAX_SIDE
from fedflock.records import unless_auto
from fedflock.settings.schema import NetworkSettings, Settings

_FOR_CLASSIFIERS = ("model", "pretrained", "dense", "turn_only", "balance", "label_smoothing")
_USUAL_SIDE = 416
_LARGEST_SIDE = 608
"""Of a square with the frame's area. Larger frames would not run live on one core."""
_MOST_ENLARGED = 2
_SMALL_OBJECT_PIXELS = 20
_STEPS_PER_ROUND = 8
_VIEWS_IN_ALL = 6000
_IMAGES_TRAINED = 50_000


def decide_scenes(settings: Settings, data: Overview) -> dict[str, Any]:
    if not data.labels:
        raise FedflockError("No image has a box: check the annotations with fedflock inspect.")
    for name in _FOR_CLASSIFIERS:
        if getattr(settings.network, name) != NetworkSettings.model_fields[name].default:
            remedy = "set scene.backbone" if name in ("model", "pretrained") else "drop it"
            raise FedflockError(f"A {settings.learner} has no network.{name}: {remedy}.")
    side = float(_USUAL_SIDE)
    if data.small_object:
        side = min(max(side, _SMALL_OBJECT_PIXELS / data.small_object), _LARGEST_SIDE)
    side = min(side, _MOST_ENLARGED * data.short_side * max(data.aspect, 1 / data.aspect) ** 0.5)
    is_fine = data.task == "masks" or 0 < data.small_object * side < 0.7 * _SMALL_OBJECT_PIXELS
    network, samples = settings.network, 0.8 * data.samples
    batch_size, sites = unless_auto(network.batch_size, 4), unless_auto(settings.sites, 1)
    local_epochs = min(max(round(_STEPS_PER_ROUND * batch_size * sites / samples, 3), 0.001), 1)
    epochs = min(max(_IMAGES_TRAINED / samples, 3), 80)
    return {
        "scene.width": _whole_cells(side * data.aspect**0.5),
        "scene.height": _whole_cells(side / data.aspect**0.5),
        "scene.stride": 4 if is_fine else 8,
        "scene.views": min(math.ceil(_VIEWS_IN_ALL / samples), 8),
        "network.width": 64,
        "network.optimiser": "muon",
        "network.learning_rate": 3e-3 if network.optimiser in ("auto", "muon") else "auto",
        "network.batch_size": batch_size,
        "network.local_epochs": local_epochs,
        "network.rounds": max(round(epochs / unless_auto(network.local_epochs, local_epochs)), 3),
    }


def _whole_cells(pixels: float) -> int:
    """A multiple of a backbone's coarsest stride."""
    return min(max(32 * round(pixels / 32), 64), MAX_SIDE)
