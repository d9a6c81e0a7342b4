"""A model's answer for each of a catalogue's samples."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedflock.data import Catalogue, Sample, Skipped
from fedflock.data.images import UnreadableImage
from fedflock.data.recordings import read_recording
from fedflock.features.preprocessing import sample_image
from fedflock.inference.model import Answer, Model, TableModel
from fedflock.progress import Advance
from fedflock.threads import on_all_cores

if TYPE_CHECKING:
    from fedflock.inference.signals import SignalModel


def answers_for(
    model: "Model | TableModel | SignalModel",
    catalogue: Catalogue,
    samples: list[Sample],
    advance: Advance,
) -> list[Answer | Skipped]:
    if isinstance(model, Model):
        return _of_images(model, catalogue, samples, advance)
    if isinstance(model, TableModel):
        rows = np.array([sample.row for sample in samples])
        answers, reason = model(model.card.preprocessing(catalogue.columns, rows)), "no values"
    else:
        answers, reason = _of_moments(model, samples), "no signal"
    advance(len(samples))
    names = (f"{s.recording} at {s.second} s" if s.recording else s.path for s in samples)
    return [answer or Skipped(name, reason) for answer, name in zip(answers, names, strict=True)]


def _of_images(
    model: Model, catalogue: Catalogue, samples: list[Sample], advance: Advance
) -> list[Answer | Skipped]:
    def answer(sample: Sample) -> Answer | Skipped:
        if not sample.path:
            return Skipped(f"{sample.recording} at {sample.second} s", "no image")
        try:
            return model(sample_image(catalogue, sample))
        except UnreadableImage as error:
            return Skipped(sample.path, str(error))

    answers = []
    for result in on_all_cores(answer, samples):
        answers.append(result)
        advance(1)
    return answers


def _of_moments(model: "SignalModel", samples: list[Sample]) -> list[Answer | None]:
    seconds: defaultdict[str, list[int]] = defaultdict(list)
    for sample in samples:
        if sample.recording and sample.second is not None:
            seconds[sample.recording].append(sample.second)
    answers: dict[tuple[str | None, int | None], Answer | None] = {}
    for path, ends in seconds.items():
        model.lacking(recording := read_recording(Path(path)), path)
        answers |= zip([(path, end) for end in ends], model(recording, ends), strict=True)
    return [answers.get((sample.recording, sample.second)) for sample in samples]
