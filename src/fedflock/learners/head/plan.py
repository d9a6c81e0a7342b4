"""Which frozen features to compute: all that the settings name, or as many as the budget allows."""

import math
import time

import numpy as np

from fedflock.checkpoints import Checkpoint
from fedflock.errors import FedflockError
from fedflock.features.backbones import Backbone, Pass, Tap, backbone_path, load_backbone
from fedflock.learners.learner import Job
from fedflock.progress import duration
from fedflock.threads import cores

_EXPORT_SECONDS = 10
_SECONDS_PER_SOLVE = 0.04
_OTHER_CROPS = 2
_SHARE_OF_BUDGET = 0.7
_LONG_RUN_SECONDS = 60


def plan_taps(job: Job, size: int, views: int) -> tuple[Tap, ...]:
    if saved := job.checkpoints.load("plan"):
        return tuple(Tap.model_validate(tap) for tap in saved.facts["taps"])
    wanted = list(dict.fromkeys(job.settings.head.backbones))
    layers: dict[str, list[str]] = {}
    planned = 0.0
    for name in wanted:
        room = _SHARE_OF_BUDGET * job.deadline.left() - planned
        if layers and room < _EXPORT_SECONDS and not backbone_path(name, size).exists():
            break
        with job.progress.task(f"Loading {name}"):
            backbone = load_backbone(name, size)
        seconds = _seconds_for(job, backbone, size) * (views + (0 if layers else _OTHER_CROPS))
        seconds += len(backbone.layers) * 3 * job.fits * _SECONDS_PER_SOLVE
        if layers and planned + seconds > _SHARE_OF_BUDGET * job.deadline.left():
            break
        planned += seconds
        layers[name] = list(backbone.layers)
    taps = _complementary(layers)
    if planned > 2 * max(job.deadline.left(), 5):
        raise FedflockError(
            f"Computing features would take about {duration(planned)}: raise --budget."
        )
    if len(layers) < len(wanted):
        job.progress.say("To meet the budget, only the first backbones are used.")
    if planned > _LONG_RUN_SECONDS:
        job.progress.say(f"Expect about {duration(planned)}, or less if features are cached.")
    job.checkpoints.save("plan", Checkpoint({"taps": [tap.model_dump() for tap in taps]}, {}))
    return taps


def _complementary(layers: dict[str, list[str]]) -> tuple[Tap, ...]:
    """Of several backbones, the last gives its deepest layers and the others their finest."""
    if len(layers) > 1:
        *others, last = layers
        layers = {name: layers[name][:2] for name in others} | {last: layers[last][-2:]}
    return tuple(
        Tap(source=Pass(backbone=name), layer=layer) for name in layers for layer in layers[name]
    )


def _seconds_for(job: Job, backbone: Backbone, size: int) -> float:
    image = np.zeros((size, size, 3), np.uint8)
    quickest = math.inf
    for _ in range(3):
        started = time.perf_counter()
        backbone(image)
        quickest = min(quickest, time.perf_counter() - started)
    return 1.2 * quickest * job.overview.samples / cores()
