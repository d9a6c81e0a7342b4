"""Score a finished model, or two and their fusion, on labelled data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, overload

import numpy as np

from fedflock.data import Catalogue, Sample, Skipped, read
from fedflock.data.catalogue import NOUNS
from fedflock.errors import FedflockError
from fedflock.inference.answering import answers_for, require_known
from fedflock.inference.fusion import Rule, fuse, rule_named
from fedflock.inference.model import Answer, TableModel, load
from fedflock.metrics.scores import Scores, summarise
from fedflock.metrics.tally import tally
from fedflock.progress import Progress
from fedflock.records import Record
from fedflock.settings import Overrides, resolve
from fedflock.settings.schema import DataSettings

if TYPE_CHECKING:
    from fedflock.inference.model import AnyModel

Place: TypeAlias = str | os.PathLike[str]
Run: TypeAlias = "Place | AnyModel"


class Presence(Record):
    """Accuracies on the samples that just these runs could answer."""

    answered: list[bool]
    samples: int
    runs: list[float | None]
    fused: float


class FusionScores(Scores):
    """The scores are the fusion's, on every sample that any run could answer."""

    rule: Rule
    runs: list[Scores | None]
    """Each on the samples that it could answer."""
    presence: list[Presence]


@overload
def evaluate(
    run: Run, data: Place, *, layout: str | None = None, set: Overrides = (), quiet: bool = False
) -> Scores: ...
@overload
def evaluate(
    run: list[Run] | tuple[Run, ...],
    data: Place,
    *,
    layout: str | None = None,
    set: Overrides = (),
    fusion: str = "confidence",
    quiet: bool = False,
) -> Scores | FusionScores: ...
def evaluate(
    run: "Run | list[Run] | tuple[Run, ...]",
    data: Place,
    *,
    layout: str | None = None,
    set: Overrides = (),
    fusion: str = "confidence",
    quiet: bool = False,
) -> Scores:
    """Score every sample of `data`, or only its test part if it has one.

    Args:
        run: A run folder, its ONNX file, or a model from `load`; or a list of them, to be fused.
        data: Labelled data, in any layout that `train` reads.
        layout: A template such as `{label}/{subject}_*.jpg`.
        set: Settings under `data`. The label map adds to the one that the model was trained with.
        fusion: `confidence` or `vote`.
        quiet: Print nothing on standard error.
    """
    progress, rule = Progress(quiet=quiet), rule_named(fusion)
    runs = run if isinstance(run, list | tuple) else [run]
    models = [load(each) if isinstance(each, str | os.PathLike) else each for each in runs]
    catalogue = _read_for(models, Path(data), resolve(None, set, {"data.layout": layout}).data)
    labels, noun = models[0].labels, NOUNS[catalogue.task] if len(models) == 1 else "sample"
    samples = [sample for sample in catalogue.samples if sample.part == "test"]
    if samples:
        progress.say(f"Scoring the data's test part: {len(samples):,} {noun}s.")
    samples = samples or catalogue.samples
    require_known(labels, samples, noun)
    with progress.task("Scoring", len(samples) * len(models)) as advance:
        results = [answers_for(model, catalogue, samples, advance) for model in models]
    each = [[a if isinstance(a, Answer) else None for a in answers] for answers in results]
    fused = [_fuse_one(answers, rule, labels) for answers in zip(*each, strict=True)]
    unanswered = (r for r, a in zip(results[0], fused, strict=True) if a is None)
    progress.skipped([*catalogue.skipped, *(r for r in unanswered if isinstance(r, Skipped))])
    if (scores := _summarise(samples, fused, labels)) is None:
        raise FedflockError(f"No {noun} in {data} is readable: check the files.")
    if len(models) > 1:
        alone = [_summarise(samples, answers, labels) for answers in each]
        presence = _by_presence(samples, each, fused)
        scores = FusionScores(**dict(scores), rule=rule, runs=alone, presence=presence)
        for number, own in enumerate(alone, 1):
            said = f"{own.headline()} on {own.samples:,} samples" if own else "no answers"
            progress.say(f"Run {number} alone: {said}.")
    progress.say(f"Accuracy {scores.headline()} on {scores.samples:,} {noun}s.")
    return scores


def _read_for(models: Sequence["AnyModel"], data: Path, options: DataSettings) -> Catalogue:
    tasks = {model.card.task for model in models}
    if not models or (len(tasks) > 1 and "table" in tasks):
        raise FedflockError("Give one run; or to fuse, runs of tables, or of images and signals.")
    if any(model.labels != models[0].labels for model in models):
        known = " and ".join(", ".join(model.labels) for model in models)
        raise FedflockError(
            f"The runs know {known}, which cannot be fused: retrain one with a data.label_map."
        )
    if tables := [model for model in models if isinstance(model, TableModel)]:
        first = tables[0].card
        trained = {"label_column": first.label_column, "subject_column": first.subject_column}
        named = {
            key: value for key, value in trained.items() if key not in options.model_fields_set
        }
        features = [column for model in tables for column in model.columns]
        options = options.model_copy(update=named | {"features": features})
    label_map = {old: new for model in models for old, new in model.card.label_map.items()}
    catalogue = read(
        data,
        layout=options.layout or None,
        label_map=label_map | options.label_map,
        columns=options,
        paired="signals" in tasks,
    )
    is_paired = any(sample.path != sample.recording for sample in catalogue.samples)
    if catalogue.task not in tasks or (len(tasks) > 1 and not is_paired):
        needed = "a manifest with recording and time_s" if len(tasks) > 1 else next(iter(tasks))
        raise FedflockError(f"{data} is read as {catalogue.reading}: give {needed} instead.")
    return catalogue


def _fuse_one(answers: Sequence[Answer | None], rule: Rule, labels: list[str]) -> Answer | None:
    """A guess at an image with no face counts only if there is nothing better."""
    seen = [answer for answer in answers if answer and not answer.face_missing]
    return fuse(seen or answers, rule, labels)


def _summarise(
    samples: list[Sample], answers: Sequence[Answer | None], labels: list[str]
) -> Scores | None:
    scored = [(sample, a) for sample, a in zip(samples, answers, strict=True) if a is not None]
    if not scored:
        return None
    places = {label: place for place, label in enumerate(labels)}
    subjects = [sample.subject for sample, _ in scored if sample.subject]
    people = np.unique(subjects, return_inverse=True)[1] if subjects else np.arange(len(scored))
    logits = np.log(np.maximum([answer.probabilities for _, answer in scored], 1e-30))
    truths = np.array([places[sample.label] for sample, _ in scored])
    total = tally(logits, truths, people, np.array([places[a.label] for _, a in scored]))
    total["faces_missing"] = np.array(sum(answer.face_missing for _, answer in scored))
    return summarise(total, labels, len(frozenset(subjects)))


def _by_presence(
    samples: list[Sample], each: list[list[Answer | None]], fused: list[Answer | None]
) -> list[Presence]:
    patterns = [tuple(answer is not None for answer in row) for row in zip(*each, strict=True)]

    def share_right(answers: list[Answer | None], pattern: tuple[bool, ...]) -> float:
        rows = zip(samples, answers, patterns, strict=True)
        return float(np.mean([s.label == a.label for s, a, own in rows if a and own == pattern]))

    return [
        Presence(
            answered=list(pattern),
            samples=patterns.count(pattern),
            runs=[
                share_right(answers, pattern) if has_answered else None
                for answers, has_answered in zip(each, pattern, strict=True)
            ],
            fused=share_right(fused, pattern),
        )
        for pattern in sorted(frozenset(patterns), reverse=True)
        if any(pattern)
    ]
