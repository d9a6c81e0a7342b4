"""A model's answers for image files."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fedflock.data.images import UnreadableImage, find_images
from fedflock.errors import FedflockError
from fedflock.features.preprocessing import load_image
from fedflock.inference.model import Answer, Model, load
from fedflock.progress import Progress
from fedflock.threads import on_all_cores

Place = str | os.PathLike[str]


class Prediction(NamedTuple):
    path: str
    label: str
    confidence: float


def predict(
    run: Place | Model, *paths: Place | Iterable[Place], quiet: bool = False
) -> list[Prediction]:
    """Label image files, and the images under folders. Unreadable ones are named and left out.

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
    run: Place | Model, paths: Iterable[Place], progress: Progress
) -> Iterator[Prediction]:
    """As `predict`, one by one, in constant memory."""
    model = run if isinstance(run, Model) else load(run)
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
