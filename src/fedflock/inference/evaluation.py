"""Score a finished model on labelled data."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fedflock.data import Sample, Skipped, read
from fedflock.data.images import UnreadableImage
from fedflock.errors import FedflockError
from fedflock.features.preprocessing import sample_image
from fedflock.inference.model import Answer, Model, load
from fedflock.metrics.scores import Scores, summarise
from fedflock.metrics.tally import tally
from fedflock.progress import Progress
from fedflock.settings import Overrides, resolve
from fedflock.threads import on_all_cores


def evaluate(
    run: str | os.PathLike[str] | Model,
    data: str | os.PathLike[str],
    *,
    layout: str | None = None,
    set: Overrides = (),
    quiet: bool = False,
) -> Scores:
    """Score every image of `data`, or only its test part if it has one.

    Args:
        run: A run folder, its ONNX file, or a model from `load`.
        data: Labelled images, in any layout that `train` reads.
        layout: A template such as `{label}/{subject}_*.jpg`.
        set: Settings under `data`. The label map adds to the one that the model was trained with.
        quiet: Print nothing on standard error.
    """
    progress = Progress(quiet=quiet)
    model = run if isinstance(run, Model) else load(run)
    settings = resolve(None, set, {"data.layout": layout}).data
    label_map: Mapping[str, str] = model.card.label_map | settings.label_map
    catalogue = read(Path(data), layout=settings.layout or None, label_map=label_map)
    samples = [sample for sample in catalogue.samples if sample.part == "test"]
    if samples:
        progress.say(f"Scoring the data's test part: {len(samples):,} images.")
    samples = samples or catalogue.samples
    if unknown := sorted({sample.label for sample in samples}.difference(model.labels)):
        raise FedflockError(
            f"The model knows {', '.join(model.labels)} but not {', '.join(unknown)}: rename with "
            f"--set data.label_map.{unknown[0]}=LABEL, or leave LABEL empty to drop those images."
        )

    def answer(sample: Sample) -> Answer | Skipped:
        try:
            return model(sample_image(catalogue, sample))
        except UnreadableImage as error:
            return Skipped(sample.path, str(error))

    scored: list[tuple[Sample, Answer]] = []
    skipped = list(catalogue.skipped)
    with progress.task("Scoring", len(samples)) as advance:
        for sample, result in zip(samples, on_all_cores(answer, samples), strict=True):
            advance(1)
            if isinstance(result, Skipped):
                skipped.append(result)
            else:
                scored.append((sample, result))
    progress.skipped(skipped)
    if not scored:
        raise FedflockError(f"No image in {data} is readable: check the files.")
    scores = _summarise(scored, model.labels)
    progress.say(f"Accuracy {scores.headline()} on {scores.samples:,} images.")
    return scores


def _summarise(scored: list[tuple[Sample, Answer]], labels: list[str]) -> Scores:
    places = {label: place for place, label in enumerate(labels)}
    subjects = [sample.subject for sample, _ in scored if sample.subject]
    people = np.unique(subjects, return_inverse=True)[1] if subjects else np.arange(len(scored))
    logits = np.log(np.maximum([answer.probabilities for _, answer in scored], 1e-30))
    total = tally(logits, np.array([places[sample.label] for sample, _ in scored]), people)
    total["faces_missing"] = np.array(sum(answer.face_missing for _, answer in scored))
    return summarise(total, labels, len(frozenset(subjects)))
