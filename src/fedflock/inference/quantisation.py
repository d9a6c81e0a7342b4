"""An int8 copy of an image model, kept only if it is shown to be as accurate and quicker."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import onnx

from fedflock.arrays import Pixels
from fedflock.data import Catalogue, Sample
from fedflock.data.images import UnreadableImage
from fedflock.errors import FedflockError
from fedflock.features.preprocessing import sample_image
from fedflock.files import Place, write_atomically
from fedflock.inference.cards import PIPELINE_KEY
from fedflock.inference.int8 import is_int8, to_int8
from fedflock.inference.labelled import read_for, require_known
from fedflock.inference.model import MODEL_FILE, Model, OnnxModel, SceneModel, load, open_model
from fedflock.inference.pairing import Paired, pair_labels, pair_scenes
from fedflock.progress import Progress
from fedflock.records import Record
from fedflock.settings import Overrides, resolve

_MOST_CALIBRATED = 200
_MOST_CHECKED = 5000
_FEWEST_IMAGES = 20
_LEAST_SPEED_UP = 1.1
_TIMING_TURNS = 9
_TURN_S = 0.05


class Measured(Record):
    accuracy: float
    """By the result's `measure`."""
    milliseconds: float
    """Processor time for one preprocessed image, on this machine."""
    megabytes: float


class Quantised(Record):
    kept: bool
    reason: str
    path: str | None
    measure: str
    images: int
    """How many were checked. None of them set the int8 ranges, and none is of the test part."""
    agreement: float | None
    """The share of images that get the same label. None for boxes and masks."""
    most_points_lost: float
    """The 95% upper bound on the accuracy lost, in percentage points."""
    original: Measured
    int8: Measured


def quantise(
    run: Place,
    data: Place,
    *,
    out: Place | None = None,
    tolerance: float = 1.0,
    layout: str | None = None,
    set: Overrides = (),
    quiet: bool = False,
) -> Quantised:
    """Quantise a model's convolutions, measure the result, and write it only if it is better.

    Args:
        run: A run folder, or its ONNX file, which is left as it is.
        data: Labelled images, in any layout that `train` reads. A test part is left alone.
        out: The file to make. By default `model.int8.onnx`, beside the model.
        tolerance: The percentage points of accuracy, mAP@0.5 or mean IoU that may be lost,
            at 95% confidence.
        layout: A template such as `{label}/{subject}_*.jpg`.
        set: Settings under `data`. The label map adds to the one that the model was trained with.
        quiet: Print nothing on standard error.
    """
    progress = Progress(quiet=quiet)
    if not 0 <= tolerance <= 100:
        raise FedflockError(f"--tolerance is {tolerance}: give 0 to 100 percentage points.")
    model = load(run)
    if not isinstance(model, Model | SceneModel):
        raise FedflockError(f"A model of {model.card.task} is quick as it is: give an image run.")
    file = Path(run) / MODEL_FILE if Path(run).is_dir() else Path(run)
    target = file.with_suffix(".int8.onnx") if out is None else Path(out)
    if os.path.lexists(target) or not target.parent.is_dir():
        raise FedflockError(f"{target} is taken or its folder is missing: choose another --out.")
    graph = onnx.load_model_from_string(file.read_bytes())
    if any(entry.key == PIPELINE_KEY for entry in graph.metadata_props):
        raise FedflockError("A pipeline's stages are not quantised: give a run of another learner.")
    if is_int8(graph):
        raise FedflockError(f"{file} is int8 already: give the model that it was made from.")

    catalogue = read_for([model], Path(data), resolve(None, set, {"data.layout": layout}).data)
    to_calibrate, to_check = _divide(catalogue, model.labels)
    examples = [
        pixels for s in to_calibrate if (pixels := _prepared(model, catalogue, s)) is not None
    ]
    if not examples:
        raise FedflockError(f"No image in {data} is readable: check the files.")
    with progress.task("Calibrating"):
        content = to_int8(graph, examples)
    copy = open_model(content)
    if isinstance(model, Model):
        paired = pair_labels(model, cast(Model, copy), catalogue, to_check, progress)
    else:
        paired = pair_scenes(model, cast(SceneModel, copy), catalogue, to_check, progress)
    milliseconds = _milliseconds([model, copy], examples[0])
    sizes = file.stat().st_size, len(content)
    original, int8 = (
        Measured(accuracy=figure, milliseconds=taken, megabytes=size / 1e6)
        for figure, taken, size in zip(paired.figures, milliseconds, sizes, strict=True)
    )
    objection = _objection(paired, milliseconds, tolerance)
    if objection is None:
        write_atomically(target, content)
    reason = objection or f"it is {milliseconds[0] / milliseconds[1]:.1f} times as quick"
    progress.say(
        f"On {paired.images:,} images, {paired.measure} goes from {original.accuracy:.1%} to "
        f"{int8.accuracy:.1%}, and an image from {milliseconds[0]:.2f} to {milliseconds[1]:.2f} ms."
    )
    progress.say(f"Not kept: {reason}." if objection else f"Kept {target}: {reason}.")
    return Quantised(
        kept=objection is None,
        reason=reason,
        path=None if objection else str(target),
        measure=paired.measure,
        images=paired.images,
        agreement=paired.agreement,
        most_points_lost=paired.most_points_lost,
        original=original,
        int8=int8,
    )


def _objection(paired: Paired, milliseconds: Sequence[float], tolerance: float) -> str | None:
    if (bound := paired.most_points_lost) > tolerance:
        is_doubt = 100 * (paired.figures[0] - paired.figures[1]) <= tolerance
        return (
            f"it may lose {bound:.1f} points of {paired.measure} where {tolerance:g} is allowed"
            + ", and more images would tell" * bool(is_doubt)
        )
    if milliseconds[0] < _LEAST_SPEED_UP * milliseconds[1]:
        return "it is not clearly quicker on this processor"
    return None


def _divide(catalogue: Catalogue, labels: list[str]) -> tuple[list[Sample], list[Sample]]:
    """Images to set the ranges, and others to check on: the validation part, if there is one."""
    usable = [sample for sample in catalogue.samples if sample.part != "test"]
    require_known(labels, catalogue, usable)
    if len(usable) < _FEWEST_IMAGES:
        raise FedflockError(
            f"The data has {len(usable)} images outside its test part: "
            f"give at least {_FEWEST_IMAGES} training or validation images."
        )
    usable = [usable[place] for place in np.random.default_rng(0).permutation(len(usable))]
    usable.sort(key=lambda sample: sample.part == "val")
    count = min(_MOST_CALIBRATED, len(usable) // 5)
    rest = usable[count:]
    return usable[:count], ([s for s in rest if s.part == "val"] or rest)[:_MOST_CHECKED]


def _prepared(model: Model | SceneModel, catalogue: Catalogue, sample: Sample) -> Pixels | None:
    try:
        return model.card.preprocessing(sample_image(catalogue, sample)).pixels
    except UnreadableImage:
        return None


def _milliseconds(models: Sequence[OnnxModel], pixels: Pixels) -> list[float]:
    """The median of turns taken alternately, so that a busy machine slows both alike."""

    def turn(model: OnnxModel) -> float:
        started, calls = time.thread_time(), 0
        while (taken := time.thread_time() - started) < _TURN_S:
            model.probabilities(pixels)
            calls += 1
        return 1000 * taken / calls

    turns = [[turn(model) for model in models] for _ in range(_TIMING_TURNS)]
    return [round(float(median), 4) for median in np.median(turns, axis=0)]
