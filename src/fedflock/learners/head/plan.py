"""Which frozen features to compute: all that the settings name, or as many as the budget allows."""

import math
import time

import numpy as np

from fedflock.checkpoints import Checkpoint
from fedflock.errors import FedflockError
from fedflock.features.backbones import Pass, Tap, backbone_path, load_backbone
from fedflock.learners.learner import Job
from fedflock.progress import duration
from fedflock.records import unless_auto
from fedflock.threads import cores

_EXPORT_SECONDS = 10
_SECONDS_PER_SOLVE = 0.04
_CROPS_COMPARED = 3
_SHARE_OF_BUDGET = 0.7
_LONG_RUN_SECONDS = 60


def plan_taps(job: Job, size: int) -> tuple[Tap, ...]:
    if saved := job.checkpoints.load("plan"):
        return tuple(Tap.model_validate(tap) for tap in saved.facts["taps"])
    head = job.settings.head
    passes = [Pass(backbone=name) for name in dict.fromkeys(head.backbones)]
    if unless_auto(head.mirror, False):
        # A second opinion from the best backbone. Its own head keeps left and right apart.
        passes.append(Pass(backbone=head.backbones[-1], mirrored=True))
    taps: list[Tap] = []
    planned = 0.0
    for source in passes:
        room = _SHARE_OF_BUDGET * job.deadline.left() - planned
        if taps and room < _EXPORT_SECONDS and not backbone_path(source.backbone, size).exists():
            break
        with job.progress.task(f"Loading {source.backbone}"):
            layers = load_backbone(source.backbone, size).layers
        seconds = _seconds_for(job, source, size) * (1 if taps else _CROPS_COMPARED)
        seconds += len(layers) * 3 * job.fits * _SECONDS_PER_SOLVE
        if taps and planned + seconds > _SHARE_OF_BUDGET * job.deadline.left():
            break
        planned += seconds
        taps += (Tap(source=source, layer=layer) for layer in layers)
    if planned > 2 * max(job.deadline.left(), 5):
        raise FedflockError(
            f"Computing features would take about {duration(planned)}: raise --budget."
        )
    if len({tap.source for tap in taps}) < len(passes):
        job.progress.say("To meet the budget, only the first backbones are used.")
    if planned > _LONG_RUN_SECONDS:
        job.progress.say(f"Expect about {duration(planned)}, or less if features are cached.")
    job.checkpoints.save("plan", Checkpoint({"taps": [tap.model_dump() for tap in taps]}, {}))
    return tuple(taps)


def _seconds_for(job: Job, source: Pass, size: int) -> float:
    backbone, image = load_backbone(source.backbone, size), np.zeros((size, size, 3), np.uint8)
    quickest = math.inf
    for _ in range(3):
        started = time.perf_counter()
        backbone(image)
        quickest = min(quickest, time.perf_counter() - started)
    return 1.2 * quickest * job.overview.samples / cores()
