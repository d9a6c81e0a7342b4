"""An int8 copy of an image model, kept only if it is shown to be as accurate and quicker."""

import logging
import math
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from fedflock.arrays import Integers, Pixels
from fedflock.data import Catalogue, Sample, Skipped, read
from fedflock.data.images import UnreadableImage
from fedflock.errors import FedflockError
from fedflock.features.preprocessing import sample_image
from fedflock.features.runtime import INPUT
from fedflock.files import write_atomically
from fedflock.inference.answering import require_known
from fedflock.inference.model import MODEL_FILE, Model, load, open_model
from fedflock.progress import Progress
from fedflock.records import Record
from fedflock.settings import Overrides, resolve
from fedflock.threads import on_all_cores

_MOST_CALIBRATED = 200
_MOST_CHECKED = 5000
_FEWEST_IMAGES = 20
_LEAST_SPEED_UP = 1.1
_TIMING_TURNS = 9
_TURN_S = 0.05
_Z_95 = 1.645
"""One-sided."""


class Measured(Record):
    accuracy: float
    milliseconds: float
    """Processor time for one preprocessed image, on this machine."""
    megabytes: float


class Quantised(Record):
    kept: bool
    reason: str
    path: str | None
    images: int
    """How many were checked. None of them set the int8 ranges, and none is of the test part."""
    agreement: float
    most_points_lost: float
    """The 95% upper bound on the accuracy lost, in percentage points."""
    original: Measured
    int8: Measured


def quantise(
    run: str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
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
        tolerance: The percentage points of accuracy that may be lost, at 95% confidence.
        layout: A template such as `{label}/{subject}_*.jpg`.
        set: Settings under `data`. The label map adds to the one that the model was trained with.
        quiet: Print nothing on standard error.
    """
    progress = Progress(quiet=quiet)
    if not 0 <= tolerance <= 100:
        raise FedflockError(f"--tolerance is {tolerance}: give 0 to 100 percentage points.")
    model = load(run)
    if not isinstance(model, Model):
        raise FedflockError(f"A model of {model.card.task} is quick as it is: give an image run.")
    file = Path(run) / MODEL_FILE if Path(run).is_dir() else Path(run)
    target = file.with_suffix(".int8.onnx") if out is None else Path(out)
    if os.path.lexists(target) or not target.parent.is_dir():
        raise FedflockError(f"{target} is taken or its folder is missing: choose another --out.")
    graph = onnx.load_model_from_string(file.read_bytes())
    if any(node.op_type == "QuantizeLinear" for node in graph.graph.node):
        raise FedflockError(f"{file} is int8 already: give the model that it was made from.")

    settings = resolve(None, set, {"data.layout": layout}).data
    label_map = model.card.label_map | settings.label_map
    catalogue = read(Path(data), layout=settings.layout or None, label_map=label_map)
    to_calibrate, to_check = _divide(catalogue.samples, model.labels)
    examples = [
        pixels for s in to_calibrate if (pixels := _prepared(model, catalogue, s)) is not None
    ]
    if not examples:
        raise FedflockError(f"No image in {data} is readable: check the files.")
    with progress.task("Calibrating"):
        content = _to_int8(graph, examples)
    models = model, cast(Model, open_model(content))
    truth, before, after = _answers(models, catalogue, to_check, progress)
    milliseconds = _milliseconds(models, examples[0])
    original, int8 = (
        Measured(accuracy=(said == truth).mean(), milliseconds=taken, megabytes=size / 1e6)
        for said, taken, size in zip(
            (before, after), milliseconds, (file.stat().st_size, len(content)), strict=True
        )
    )
    bound = most_points_lost(before == truth, after == truth)
    objection = _objection(original, int8, bound, tolerance)
    if objection is None:
        write_atomically(target, content)
    reason = objection or f"it is {milliseconds[0] / milliseconds[1]:.1f} times as quick"
    progress.say(
        f"On {len(truth):,} images, accuracy goes from {original.accuracy:.1%} to "
        f"{int8.accuracy:.1%}, and an image from {milliseconds[0]:.2f} to {milliseconds[1]:.2f} ms."
    )
    progress.say(f"Not kept: {reason}." if objection else f"Kept {target}: {reason}.")
    return Quantised(
        kept=objection is None,
        reason=reason,
        path=None if objection else str(target),
        images=len(truth),
        agreement=(before == after).mean(),
        most_points_lost=bound,
        original=original,
        int8=int8,
    )


def most_points_lost(was_right: NDArray[np.bool_], is_right: NDArray[np.bool_]) -> float:
    """From paired answers, with half a count added to each cell (Agresti and Min 2005)."""
    lost, gained = (was_right & ~is_right).sum() + 0.5, (is_right & ~was_right).sum() + 0.5
    count = len(was_right) + 2
    spread = math.sqrt(lost + gained - (lost - gained) ** 2 / count)
    return float(100 * (lost - gained + _Z_95 * spread) / count)


def _objection(original: Measured, int8: Measured, bound: float, tolerance: float) -> str | None:
    if bound > tolerance:
        is_doubt = 100 * (original.accuracy - int8.accuracy) <= tolerance
        advice = ", and more images would tell" if is_doubt else ""
        return f"it may lose {bound:.1f} points of accuracy where {tolerance:g} is allowed{advice}"
    if original.milliseconds < _LEAST_SPEED_UP * int8.milliseconds:
        return "it is not clearly quicker on this processor"
    return None


def _divide(samples: Sequence[Sample], labels: list[str]) -> tuple[list[Sample], list[Sample]]:
    """Images to set the ranges, and others to check on: the validation part, if there is one."""
    usable = [sample for sample in samples if sample.part != "test"]
    require_known(labels, usable, "image")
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


def _prepared(model: Model, catalogue: Catalogue, sample: Sample) -> Pixels | None:
    try:
        return model.card.preprocessing(sample_image(catalogue, sample)).pixels
    except UnreadableImage:
        return None


class _Examples(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, examples: Sequence[Pixels]) -> None:
        self._feeds = ({INPUT: pixels[None]} for pixels in examples)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)


def _to_int8(graph: onnx.ModelProto, examples: Sequence[Pixels]) -> bytes:
    logging.disable(logging.WARNING)  # It advises on the root logger.
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / MODEL_FILE
            quantize_static(
                graph,
                path,
                _Examples(examples),
                op_types_to_quantize=["Conv", "Relu", "MaxPool"],
                per_channel=True,
                reduce_range=True,  # Full-range weights saturate on processors without VNNI.
                activation_type=QuantType.QUInt8,
                weight_type=QuantType.QInt8,
            )
            return path.read_bytes()
    finally:
        logging.disable(logging.NOTSET)


def _answers(
    models: Sequence[Model], catalogue: Catalogue, samples: list[Sample], progress: Progress
) -> Integers:
    """A row of true labels, then a row of each model's, for the readable samples."""

    def answer(sample: Sample) -> list[int] | None:
        if (pixels := _prepared(models[0], catalogue, sample)) is None:
            return None
        said = (int(model.probabilities(pixels).argmax()) for model in models)
        return [models[0].labels.index(sample.label), *said]

    columns, skipped = [], []
    with progress.task("Checking", len(samples)) as advance:
        for sample, column in zip(samples, on_all_cores(answer, samples), strict=True):
            advance(1)
            if column:
                columns.append(column)
            else:
                skipped.append(Skipped(sample.path, "unreadable"))
    progress.skipped(skipped)
    if not columns:
        raise FedflockError(f"No image to check on in {catalogue.root} is readable: check them.")
    return np.array(columns).T


def _milliseconds(models: Sequence[Model], pixels: Pixels) -> list[float]:
    """The median of turns taken alternately, so that a busy machine slows both alike."""

    def turn(model: Model) -> float:
        started, calls = time.thread_time(), 0
        while (taken := time.thread_time() - started) < _TURN_S:
            model.probabilities(pixels)
            calls += 1
        return 1000 * taken / calls

    turns = [[turn(model) for model in models] for _ in range(_TIMING_TURNS)]
    return [round(float(median), 4) for median in np.median(turns, axis=0)]
