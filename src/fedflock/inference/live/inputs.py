"""Which of the runs and sources given to `watch` go together."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fedflock.errors import FedflockError
from fedflock.files import Place
from fedflock.inference.live.video import STANDARD_INPUT, may_hold_secrets
from fedflock.inference.model import Model, SceneModel, TableModel, as_model

if TYPE_CHECKING:
    from fedflock.inference.signals import SignalModel

Seeing = Model | SceneModel


def sort_models(
    runs: Sequence[Place | Seeing | SignalModel],
) -> tuple[Seeing | None, SignalModel | None]:
    if any(may_hold_secrets(str(run)) for run in runs if isinstance(run, str | os.PathLike)):
        raise FedflockError("A URL is not a run: put --source before it.")
    models = [as_model(run) for run in runs]
    seeing = next((model for model in models if isinstance(model, Seeing)), None)
    sensing = next((model for model in models if not isinstance(model, Seeing | TableModel)), None)
    if not models or len(models) != (seeing is not None) + (sensing is not None):
        given = " and ".join(f"one on {model.card.task}" for model in models) or "none"
        raise FedflockError(
            f"Give a run on images, a run on signals, or one of each, rather than {given}."
        )
    if sensing and isinstance(seeing, SceneModel):
        raise FedflockError("Boxes and masks are not fused with signals: watch each run alone.")
    return seeing, sensing


def sort_sources(
    source: Place | int | None, signals: Place | None, needs_video: bool, needs_signals: bool
) -> tuple[str, str]:
    """Where the video and the signals come from; empty for the one that no model needs."""
    video, recording = ("" if place is None else str(place) for place in (source, signals))
    if not needs_video and not recording:
        video, recording = "", video
    if needs_video != bool(video):
        raise FedflockError(
            "Say what to watch with --source: a camera's number such as 0, a video file or a URL."
            if needs_video
            else "A signal run watches no video: give only one of --source and --signals."
        )
    if needs_signals != bool(recording):
        raise FedflockError(
            "The signal run needs --signals: a recording, a file of readings, or - for a pipe."
            if needs_signals
            else "No run reads --signals: add a run that was trained on signals."
        )
    if video == recording:
        raise FedflockError("The video and the signals need a source each: use a named pipe.")
    if recording not in ("", STANDARD_INPUT) and not os.path.lexists(recording):
        shown = "a URL" if may_hold_secrets(recording) else recording
        raise FedflockError(f"There are no signals at {shown}: give a file, a folder or -.")
    return video, recording
