"""A model's answers for files."""

import mimetypes
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fedflock.data.catalogue import Task
from fedflock.data.feature_tables import in_blocks
from fedflock.data.images import UnreadableImage, find_images, image_size
from fedflock.data.listing import extension, list_folder, require_existing
from fedflock.data.recordings import find_recordings, read_recording
from fedflock.data.stages import STRIDE
from fedflock.data.tables import TABLE_EXTENSIONS, open_table
from fedflock.errors import FedflockError
from fedflock.features.preprocessing import load_image, load_scene
from fedflock.features.scenes import LEAST_CONFIDENCE
from fedflock.files import Place
from fedflock.inference.mask_files import mask_paths, write_mask
from fedflock.inference.model import (
    Detection,
    MaskModel,
    Model,
    ObjectModel,
    TableModel,
    as_model,
    check_min_confidence,
    detections,
)
from fedflock.progress import Progress
from fedflock.threads import on_all_cores

if TYPE_CHECKING:
    from fedflock.inference.model import AnyModel
    from fedflock.inference.signals import SignalModel

T = TypeVar("T")


class Prediction(NamedTuple):
    path: str
    label: str
    confidence: float


class RowPrediction(NamedTuple):
    path: str
    row: int
    """1 is the first under the header; empty rows are not counted."""
    label: str
    confidence: float


class WindowPrediction(NamedTuple):
    path: str
    start_s: int
    end_s: int
    label: str
    confidence: float


class BoxPrediction(NamedTuple):
    """In pixels of the upright image, at its full size."""

    path: str
    label: str
    confidence: float
    x1: float
    y1: float
    x2: float
    y2: float


class MaskPrediction(NamedTuple):
    path: str
    mask: str
    """The file that was written."""


AnyPrediction = Prediction | RowPrediction | WindowPrediction | BoxPrediction | MaskPrediction
COLUMNS: dict[Task, tuple[str, ...]] = {
    "images": Prediction._fields,
    "table": RowPrediction._fields,
    "signals": WindowPrediction._fields,
    "objects": BoxPrediction._fields,
    "masks": MaskPrediction._fields,
}


def predict(
    run: "Place | AnyModel",
    *paths: Place | Iterable[Place],
    min_confidence: float | None = None,
    out: Place | None = None,
    quiet: bool = False,
) -> list[AnyPrediction]:
    """Label images, recordings or tables' rows; or find boxes or masks in images.

    What has no answer is counted and left out.

    Args:
        run: A run folder, its ONNX file, or a model from `load`.
        paths: Files, folders, or lists of them.
        min_confidence: Of a detector's boxes. By default 0.05, the least that it gives.
        out: The folder for a segmenter's masks. By default a new one, `predicted-masks`.
        quiet: Print nothing on standard error.
    """
    places = [
        p for each in paths for p in ([each] if isinstance(each, str | os.PathLike) else each)
    ]
    return list(predictions(as_model(run), places, Progress(quiet=quiet), min_confidence, out))


def predictions(
    model: "AnyModel",
    paths: Sequence[Place],
    progress: Progress,
    min_confidence: float | None = None,
    out: Place | None = None,
) -> Iterator[AnyPrediction]:
    """As `predict`, one by one, in constant memory."""
    check_min_confidence(model, min_confidence)
    if isinstance(model, MaskModel):
        return _masks(model, paths, out, progress)
    if out is not None:
        raise FedflockError("--out is for a segmenter's masks: send this CSV to a file with >.")
    if isinstance(model, ObjectModel):
        return _boxes(model, paths, min_confidence, progress)
    if isinstance(model, Model):
        return _of_images(model, paths, progress)
    if isinstance(model, TableModel):
        return _of_tables(model, paths, progress)
    return _of_recordings(model, paths, progress)


def _of_images(model: Model, paths: Iterable[Place], progress: Progress) -> Iterator[Prediction]:
    files, faces_missing = find_images(paths), 0
    for path, answer in _readable(files, lambda place: model(load_image(files[place])), progress):
        faces_missing += answer.face_missing
        yield Prediction(path, answer.label, answer.confidence)
    if faces_missing:
        progress.say(
            f"Images in which no face was found, judged on a wider crop: {faces_missing:,}."
        )


def _boxes(
    model: ObjectModel, paths: Iterable[Place], least: float | None, progress: Progress
) -> Iterator[BoxPrediction]:
    files, empty = find_images(paths), 0

    def detect(place: int) -> list[Detection]:
        objects = model.objects(load_scene(files[place]), least or LEAST_CONFIDENCE)
        return detections(objects, model.labels, *image_size(files[place]))

    for path, found in _readable(files, detect, progress):
        empty += not found
        yield from (BoxPrediction(path, *detection) for detection in found)
    if empty:
        progress.say(f"Images with no box, and so no row: {empty:,} of {len(files):,}.")
    if least is None:
        progress.say(
            f"These are all boxes down to a confidence of {LEAST_CONFIDENCE:g}, as mAP needs. "
            f"For this model's working threshold, add --min-confidence {model.card.threshold:.4g}"
        )


def _masks(
    model: MaskModel, paths: Sequence[Place], out: Place | None, progress: Progress
) -> Iterator[MaskPrediction]:
    if not (files := find_images(paths)):
        return
    targets = mask_paths(files, [*map(Path, paths)], None if out is None else Path(out))

    def write(place: int) -> Path:
        places = model.places(load_scene(files[place]), image_size(files[place]))
        write_mask(targets[place], model.as_values(places))
        return targets[place]

    for path, target in _readable(files, write, progress):
        yield MaskPrediction(path, str(target))
    key = sorted(zip(model.card.values, model.labels, strict=True))
    progress.say(f"The masks' values: {', '.join(f'{value} {label}' for value, label in key)}.")


def _readable(
    files: list[str], answer: Callable[[int], T], progress: Progress
) -> Iterator[tuple[str, T]]:
    """Each file with the `answer` for its place in the list. Unreadable ones are named."""

    def attempt(place: int) -> T | UnreadableImage:
        try:
            return answer(place)
        except UnreadableImage as error:
            return error

    skipped = 0
    with progress.task("Predicting", len(files)) as advance:
        for path, result in zip(files, on_all_cores(attempt, range(len(files))), strict=True):
            advance(1)
            if not isinstance(result, UnreadableImage):
                yield path, result
            elif (skipped := skipped + 1) == len(files):
                is_video = (mimetypes.guess_type(path)[0] or "").startswith("video/")
                remedy = "use watch --source for a video" if is_video else "check the files"
                raise FedflockError(f"No image could be read ({path}: {result}): {remedy}.")
            else:
                progress.say(f"Skipped {path}: {result}.")
    if skipped:
        progress.say(f"Skipped {skipped:,} of {len(files):,} images.")


def _of_tables(
    model: TableModel, paths: Iterable[Place], progress: Progress
) -> Iterator[RowPrediction]:
    for path in _files(paths, "CSV file"):
        row = empty = 0
        for _, values in in_blocks(open_table(path, model.columns), model.columns):
            for answer in model(values):
                row, empty = row + 1, empty + (answer is None)
                if answer:
                    yield RowPrediction(str(path), row, answer.label, answer.confidence)
        if empty or not row:
            progress.say(f"{path}: {empty:,} of its {row:,} rows have no values, and no answer.")


def _of_recordings(
    model: "SignalModel", paths: Iterable[Place], progress: Progress
) -> Iterator[WindowPrediction]:
    window = model.card.preprocessing.window
    for path in _files(paths, "recording"):
        recording = read_recording(path)
        if lacking := model.lacking(recording, path):
            progress.say(f"{path} has no {', '.join(lacking)}: its answers are less reliable.")
        last = max(channel.times[-1] for channel in recording.values())
        ends = range(window, int(last) + 1, STRIDE)
        answers = model(recording, ends)
        for end, answer in zip(ends, answers, strict=True):
            if answer:
                yield WindowPrediction(
                    str(path), end - window, end, answer.label, answer.confidence
                )
        if not ends:
            progress.say(f"{path} is shorter than the model's window of {window} s.")
        elif silent := sum(answer is None for answer in answers):
            progress.say(f"{path}: {silent:,} windows have no signal, and no answer.")


def _files(paths: Iterable[Place], kind: str) -> list[Path]:
    files = []
    for path in map(Path, paths):
        require_existing(path)
        if path.is_dir():
            found = find_recordings(list_folder(path))
        else:
            found = [path] if extension(path.name) in (*TABLE_EXTENSIONS, "txt") else []
        if not found:
            raise FedflockError(f"{path} holds no {kind}, which this model needs: give one.")
        files += found
    return files
