"""A detector or a segmenter against annotated scenes, tallied as its run's sites tally."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, cast

import numpy as np

from fedflock.arrays import Arrays, Integers
from fedflock.data import Catalogue, Sample, Skipped
from fedflock.data.images import UnreadableImage
from fedflock.data.masks import sample_mask
from fedflock.errors import FedflockError
from fedflock.features.annotations import annotated_objects, annotated_pixels
from fedflock.features.preprocessing import load_scene
from fedflock.federation.seam import add_up
from fedflock.inference.model import MaskModel, ObjectModel, SceneModel
from fedflock.metrics.objects import ObjectScores, summarise_objects, tally_objects
from fedflock.metrics.pixels import MaskScores, summarise_pixels, tally_pixels
from fedflock.progress import Progress
from fedflock.threads import on_all_cores

T = TypeVar("T")

_IMAGES_AT_ONCE = 8
_NOBODY = np.zeros(0, int)


def score_scenes(
    model: SceneModel, catalogue: Catalogue, samples: Sequence[Sample], progress: Progress
) -> ObjectScores | MaskScores:
    starts = range(0, len(samples), _IMAGES_AT_ONCE)
    groups = [samples[start : start + _IMAGES_AT_ONCE] for start in starts]
    skipped: list[Skipped] = []
    total = add_up(tallies(model, catalogue, groups, skipped, progress))
    progress.skipped([*catalogue.skipped, *sorted(skipped)])
    if not total["samples"]:
        raise FedflockError(f"No image in {catalogue.root} is readable: check the files.")
    unread = {entry.name for entry in skipped}
    people = len({s.subject for s in samples if s.subject and s.path not in unread})
    total["people"] = np.array(people)
    if isinstance(model, ObjectModel):
        return summarise_objects(total, model.labels, people, model.card.threshold)
    return summarise_pixels(total, model.labels, people)


def tallies(
    model: SceneModel,
    catalogue: Catalogue,
    groups: Sequence[Sequence[Sample]],
    skipped: list[Skipped],
    progress: Progress,
) -> Iterator[Arrays]:
    """One for each group, counting no people. Unreadable images are added to `skipped`."""
    places = {label: place for place, label in enumerate(model.labels)}

    def readable(group: Sequence[Sample], judge: Callable[[Sample], T]) -> Iterator[T]:
        for sample in group:
            try:
                yield judge(sample)
            except UnreadableImage as error:
                skipped.append(Skipped(sample.path, str(error)))

    def guess_and_truth(sample: Sample) -> tuple[Integers, Integers]:
        truth = annotated_pixels(sample_mask(sample), catalogue.mask_labels, places)
        height, width = truth.shape
        return cast(MaskModel, model).places(load_scene(sample.path), (width, height)), truth

    def tally(group: Sequence[Sample]) -> Arrays:
        if isinstance(model, MaskModel):
            return tally_pixels(readable(group, guess_and_truth), len(places), _NOBODY)
        found = list(readable(group, lambda s: (s, model.objects(load_scene(s.path)))))
        truths = (annotated_objects(sample.boxes, places) for sample, _ in found)
        return tally_objects((objects for _, objects in found), truths, len(places), _NOBODY)

    with progress.task("Scoring", sum(map(len, groups))) as advance:
        for group, counts in zip(groups, on_all_cores(tally, groups), strict=True):
            advance(len(group))
            yield counts
