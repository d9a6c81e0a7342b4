"""Score a finished model, or two and their fusion, on labelled data."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fedflock.data import Sample, Skipped
from fedflock.data.catalogue import NOUNS
from fedflock.errors import FedflockError
from fedflock.files import Place
from fedflock.inference.answering import answers_for
from fedflock.inference.fusion import Rule, fuse, rule_named
from fedflock.inference.labelled import read_for, require_known
from fedflock.inference.model import Answer, SceneModel, as_model
from fedflock.inference.scene_scoring import score_scenes
from fedflock.metrics.objects import ObjectScores
from fedflock.metrics.pixels import MaskScores
from fedflock.metrics.scores import Scores, summarise
from fedflock.metrics.tally import tally
from fedflock.progress import Progress
from fedflock.records import Record
from fedflock.settings import Overrides, resolve

if TYPE_CHECKING:
    from fedflock.inference.model import AnyModel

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


def evaluate(
    run: "Run | list[Run] | tuple[Run, ...]",
    data: Place,
    *,
    layout: str | None = None,
    set: Overrides = (),
    fusion: str = "confidence",
    quiet: bool = False,
) -> Scores | FusionScores | ObjectScores | MaskScores:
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
    models = [as_model(each) for each in runs]
    catalogue = read_for(models, Path(data), resolve(None, set, {"data.layout": layout}).data)
    labels, noun = models[0].labels, NOUNS[catalogue.task] if len(models) == 1 else "sample"
    samples = [sample for sample in catalogue.samples if sample.part == "test"]
    if samples:
        progress.say(f"Scoring the data's test part: {len(samples):,} {noun}s.")
    samples = samples or catalogue.samples
    require_known(labels, catalogue, samples)
    if isinstance(models[0], SceneModel):
        found = score_scenes(models[0], catalogue, samples, progress)
        progress.say("\n".join(found.lines(f"{found.samples:,} {noun}s")))
        return found
    labellers = [model for model in models if not isinstance(model, SceneModel)]
    with progress.task("Scoring", len(samples) * len(models)) as advance:
        results = [answers_for(model, catalogue, samples, advance) for model in labellers]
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
    progress.say("\n".join(scores.lines(f"{scores.samples:,} {noun}s")))
    return scores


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
