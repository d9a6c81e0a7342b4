"""A model's answers for files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fedflock.data.feature_tables import in_blocks
from fedflock.data.images import UnreadableImage, find_images
from fedflock.data.listing import extension, list_folder, require_existing
from fedflock.data.recordings import find_recordings, read_recording
from fedflock.data.stages import STRIDE
from fedflock.data.tables import TABLE_EXTENSIONS, open_table
from fedflock.errors import FedflockError
from fedflock.features.preprocessing import load_image
from fedflock.inference.model import Answer, Model, TableModel, load
from fedflock.progress import Progress
from fedflock.threads import on_all_cores

if TYPE_CHECKING:
    from fedflock.inference.model import AnyModel
    from fedflock.inference.signals import SignalModel

Place = str | os.PathLike[str]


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


AnyPrediction = Prediction | RowPrediction | WindowPrediction


def predict(
    run: "Place | AnyModel", *paths: Place | Iterable[Place], quiet: bool = False
) -> list[AnyPrediction]:
    """Label images, recordings or tables' rows. What has no answer is counted and left out.

    Args:
        run: A run folder, its ONNX file, or a model from `load`.
        paths: Files, folders, or lists of them.
        quiet: Print nothing on standard error.
    """
    places = [
        p for each in paths for p in ([each] if isinstance(each, str | os.PathLike) else each)
    ]
    return list(predictions(run, places, Progress(quiet=quiet)))


def predictions(
    run: "Place | AnyModel", paths: Iterable[Place], progress: Progress
) -> Iterator[AnyPrediction]:
    """As `predict`, one by one, in constant memory."""
    model = load(run) if isinstance(run, str | os.PathLike) else run
    if isinstance(model, Model):
        return _of_images(model, paths, progress)
    if isinstance(model, TableModel):
        return _of_tables(model, paths, progress)
    return _of_recordings(model, paths, progress)


def _of_images(model: Model, paths: Iterable[Place], progress: Progress) -> Iterator[Prediction]:
    files = find_images(paths)

    def answer(path: str) -> Answer | UnreadableImage:
        try:
            return model(load_image(path))
        except UnreadableImage as error:
            return error

    skipped = faces_missing = 0
    with progress.task("Predicting", len(files)) as advance:
        for path, result in zip(files, on_all_cores(answer, files), strict=True):
            advance(1)
            if isinstance(result, Answer):
                faces_missing += result.face_missing
                yield Prediction(path, result.label, result.confidence)
            elif (skipped := skipped + 1) == len(files):
                raise FedflockError(f"No image could be read ({path}: {result}): check the files.")
            else:
                progress.say(f"Skipped {path}: {result}.")
    if skipped:
        progress.say(f"Skipped {skipped:,} of {len(files):,} images.")
    if faces_missing:
        progress.say(
            f"Images in which no face was found, judged on a wider crop: {faces_missing:,}."
        )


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
