"""A detector's scores as counts, matched as COCO does (Lin et al. 2014).

Boxes are counted by bin of confidence instead of being ranked one by one, so that the counts of
sites and folds add up, and their size does not depend on the number of images.
"""

import math
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fedflock.arrays import Arrays, Floats, Integers
from fedflock.features.scenes import Objects
from fedflock.metrics.scored import Scored
from fedflock.records import Record

Flags = NDArray[np.bool_]

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
# Each bin's least confidence. They are narrow where focal losses and softmaxes pile boxes up.
CONFIDENCES = np.concatenate(
    [[0], np.arange(11, 50) / 200, np.arange(25, 90) / 100, 1 - np.geomspace(0.1, 1e-5, 55)]
)
_BINS = len(CONFIDENCES)
_BITS = 1 << np.arange(len(IOU_THRESHOLDS))
_THRESHOLD_WITHOUT_HITS = 0.5
_FEW_OBJECTS = 5
_MOST_NAMED = 10


class ObjectClassScores(Record):
    label: str
    objects: int
    ap50: float
    ap50_95: float
    precision: float
    recall: float
    precisions: list[float]
    """The precision-recall curve at IoU 0.5: a value for each of `RECALLS`."""


class ObjectScores(Scored):
    """All but the average precisions are at IoU 0.5, of the boxes that reach `threshold`."""

    title: ClassVar[str] = "mAP@0.5"
    companions: ClassVar[tuple[str, ...]] = ("map50_95", "precision", "recall")

    map50: float
    map50_95: float
    threshold: float
    precision: float
    recall: float
    f1: float
    accuracy: float
    """Hits, over hits, false boxes and missed objects."""
    mean_iou: float
    """Of the hits."""
    false_positive_rate: float | None
    """How often an image that lacks a label gets a box of it. None if no image lacks one."""
    false_boxes_per_image: float
    mse: float
    """Of the confidence, against 1 for a hit and 0 for a false box. A missed object adds 1."""
    rmse: float
    objects: int
    samples: int
    people: int
    """0 where the data has no subject ids."""
    classes: list[ObjectClassScores]

    @property
    def figure(self) -> float:
        return self.map50

    def details(self) -> str:
        return (
            f"mAP@0.5:0.95 {self.map50_95:.1%}; precision {self.precision:.1%} and recall "
            f"{self.recall:.1%} from a confidence of {self.threshold:.5g}."
        )

    def cautions(self) -> list[str]:
        tested = [each for each in self.classes if each.objects]
        cases = {
            "Left out of the mAP, with no test object": [c for c in self.classes if not c.objects],
            f"Under {_FEW_OBJECTS} test objects, yet as much weight in the mAP as any label": [
                each for each in tested if each.objects < _FEW_OBJECTS
            ],
            "Never found at the working threshold": [each for each in tested if not each.recall],
        }
        return [f"{case}: {_named(classes)}." for case, classes in cases.items() if classes]


def tally_objects(
    found: Iterable[Objects],
    truths: Iterable[tuple[Objects, Flags]],
    classes: int,
    people: Integers,
) -> Arrays:
    """For each image, what was found, and what is there with a flag on the boxes to ignore."""
    hits, false_boxes = np.zeros((2, classes, len(IOU_THRESHOLDS), _BINS), np.int64)
    objects, lacking = np.zeros((2, classes), np.int64)
    overlaps, squared_errors = np.zeros((2, _BINS))
    false_sightings, images = np.zeros(_BINS, np.int64), 0
    for unsorted, (truth, ignored) in zip(found, truths, strict=True):
        order = np.argsort(-unsorted.confidences, kind="stable")
        boxes = Objects._make(values[order] for values in unsorted)
        labels, bins = boxes.labels.astype(np.intp), _bins(boxes.confidences)
        true_labels, ignored = truth.labels.astype(np.intp), np.asarray(ignored, bool)
        is_hit, is_false, overlap = _match(boxes, truth, ignored)
        for counts, flags in ((hits, is_hit), (false_boxes, is_false)):
            box, level = np.nonzero(flags)
            np.add.at(counts, (labels[box], level, bins[box]), 1)
        errors = is_hit[:, 0] * (1 - boxes.confidences) + is_false[:, 0] * boxes.confidences
        squared_errors += np.bincount(bins, errors**2, _BINS)
        overlaps += np.bincount(bins, overlap, _BINS)
        objects += np.bincount(true_labels[~ignored], minlength=classes)
        lacks = np.bincount(true_labels, minlength=classes) == 0
        sighted, surest = np.unique(labels, return_index=True)
        false_sightings += np.bincount(bins[surest[lacks[sighted]]], minlength=_BINS)
        lacking += lacks
        images += 1
    return {
        "hits": hits,
        "false_boxes": false_boxes,
        "objects": objects,
        "overlaps": overlaps,
        "squared_errors": squared_errors,
        "false_sightings": false_sightings,
        "lacking": np.array(lacking.sum()),
        "samples": np.array(images),
        "people": np.array(len(np.unique(people))),
    }


def mean_precision(total: Arrays) -> tuple[float, float]:
    """mAP@0.5 and mAP@0.5:0.95, over the labels that have any object."""
    averages = _precisions(total).mean(axis=2)[_counts(total["objects"]) > 0]
    return (float(averages[:, 0].mean()), float(averages.mean())) if len(averages) else (0.0, 0.0)


def best_threshold(total: Arrays) -> float:
    """The least confidence to keep for the best F1 at IoU 0.5; the middle one of a tie."""
    hits, false_boxes = (
        _counts(total[name][:, 0]).sum(axis=0)[::-1].cumsum()[::-1]
        for name in ("hits", "false_boxes")
    )
    f1 = 2 * hits / np.maximum(hits + false_boxes + _counts(total["objects"]).sum(), 1)
    best = np.flatnonzero(f1 == f1.max())
    return float(CONFIDENCES[best[len(best) // 2]]) if f1.any() else _THRESHOLD_WITHOUT_HITS


def reaching(total: Arrays, threshold: float) -> Arrays:
    """The sums at IoU 0.5 over the boxes that reach `threshold`, rounded down to a bin's edge."""
    bins = slice(int(_bins(np.array(threshold))), None)
    by_label = {name: total[name][:, 0, bins].sum(axis=1) for name in ("hits", "false_boxes")}
    others = ("overlaps", "squared_errors", "false_sightings")
    return by_label | {name: total[name][bins].sum() for name in others}


def summarise_objects(
    total: Arrays, labels: Sequence[str], people: int, threshold: float, kept: Arrays | None = None
) -> ObjectScores:
    """`people` is how many the whole data set has: someone tested in two folds counts once.

    Where folds had thresholds of their own, `kept` is the sum of their `reaching`.
    """
    kept = kept or reaching(total, threshold)
    objects, curves = _counts(total["objects"]), _precisions(total)
    hits = np.minimum(_counts(kept["hits"]), objects)
    boxes = hits + _counts(kept["false_boxes"])
    right, claimed, actual = int(hits.sum()), int(boxes.sum()), int(objects.sum())
    cases, samples = claimed + actual - right, int(_counts(total["samples"]))
    lacking = int(_counts(total["lacking"]))
    mse = _share(kept["squared_errors"].item() + actual - right, cases)
    map50, map50_95 = mean_precision(total)
    return ObjectScores(
        map50=map50,
        map50_95=map50_95,
        threshold=threshold,
        precision=_share(right, claimed),
        recall=_share(right, actual),
        f1=_share(2 * right, claimed + actual),
        accuracy=_share(right, cases),
        mean_iou=_share(kept["overlaps"].item(), right),
        false_positive_rate=_share(kept["false_sightings"].item(), lacking) if lacking else None,
        false_boxes_per_image=(claimed - right) / max(samples, 1),
        mse=mse,
        rmse=math.sqrt(mse),
        objects=actual,
        samples=samples,
        people=min(int(_counts(total["people"])), people),
        classes=[
            ObjectClassScores(
                label=label,
                objects=objects[place],
                ap50=curves[place, 0].mean(),
                ap50_95=curves[place].mean(),
                precision=_share(hits[place], boxes[place]),
                recall=_share(hits[place], objects[place]),
                precisions=curves[place, 0].round(3).tolist(),
            )
            for place, label in enumerate(labels)
        ],
    )


def _named(classes: Sequence[ObjectClassScores]) -> str:
    names, more = ", ".join(each.label for each in classes[:_MOST_NAMED]), classes[_MOST_NAMED:]
    return f"{names} and {len(more):,} more" if more else names


def _match(found: Objects, truth: Objects, ignored: Flags) -> tuple[Flags, Flags, Floats]:
    """Whether each box is a hit, and whether it is false, at each IoU threshold; and a hit's IoU.

    The likeliest box goes first, and takes the free object that it overlaps most. A box that
    takes none but lies in an ignored one is neither. A set of thresholds is an integer's bits.
    """
    overlap = box_overlaps(found.corners, truth.corners, ignored)
    overlap *= found.labels[:, None] == truth.labels
    boxes, objects = np.nonzero(overlap >= IOU_THRESHOLDS[0])
    ious = overlap[boxes, objects]
    reached = (ious[:, None] >= IOU_THRESHOLDS) @ _BITS
    pairs = np.stack([boxes, objects, reached, ignored[objects]], axis=1)
    hit, excused, taken = [0] * len(overlap), [0] * len(overlap), [0] * len(ignored)
    best = np.zeros(len(overlap))
    for box, target, levels, is_ignored in pairs[np.lexsort((-objects, -ious, boxes))].tolist():
        if is_ignored:
            excused[box] |= levels
        elif won := levels & ~taken[target] & ~hit[box]:
            hit[box] |= won
            taken[target] |= won
            if won & 1:
                best[box] = overlap[box, target]
    is_hit, is_excused = np.array([hit, excused], np.int64)[..., None] & _BITS > 0
    return is_hit, ~(is_hit | is_excused), best


def box_overlaps(boxes: Floats, objects: Floats, ignored: Flags) -> Floats:
    """IoU; but for an ignored object, which may be a crowd, the share of the box that is in it."""
    ours = boxes.astype(np.float64).reshape(-1, 4).T[:, :, None]
    theirs = objects.astype(np.float64).reshape(-1, 4).T[:, None, :]
    sides = np.minimum(ours[2:], theirs[2:]) - np.maximum(ours[:2], theirs[:2])
    shared = np.maximum(sides, 0).prod(axis=0)
    own, other = ((corners[2:] - corners[:2]).prod(axis=0) for corners in (ours, theirs))
    return shared / np.maximum(np.where(ignored, own, own + other - shared), 1e-12)


def _precisions(total: Arrays) -> Floats:
    """(labels, IoU thresholds, recalls): the best precision at that recall or beyond."""
    hits, false_boxes = (_counts(total[name])[..., ::-1] for name in ("hits", "false_boxes"))
    objects = _counts(total["objects"])
    curves = np.zeros((*hits.shape[:2], len(RECALLS)))
    for label, level in np.argwhere(hits.any(axis=2) & (objects[:, None] > 0)):
        curves[label, level] = _curve(hits[label, level], false_boxes[label, level], objects[label])
    return curves


def _curve(hits: Integers, false_boxes: Integers, objects: int) -> Floats:
    """Bins come surest first. Within one, the false boxes are taken to lie evenly between hits."""
    hits_before, false_before = hits.cumsum() - hits, false_boxes.cumsum() - false_boxes
    # Precision peaks only at a bin's first or last hit, or at the hit that reaches a recall.
    marks = np.concatenate([hits.cumsum(), (RECALLS * objects).astype(int)])
    ranks = np.unique(np.concatenate([marks, marks + 1]).clip(1, hits.sum()))
    bins = np.searchsorted(hits.cumsum(), ranks)
    passed = (ranks - hits_before[bins]) / (hits[bins] + 1)
    precisions = ranks / (ranks + false_before[bins] + passed * false_boxes[bins])
    envelope = np.maximum.accumulate(precisions[::-1])[::-1]
    return np.append(envelope, 0)[np.searchsorted(ranks / objects, RECALLS)]


def _bins(confidences: Floats) -> Integers:
    # In the models' own precision, so that a confidence equal to a threshold reaches it.
    edges = CONFIDENCES[1:].astype(np.float32)
    return np.searchsorted(edges, confidences.astype(np.float32), side="right")


def _counts(values: Floats) -> Integers:
    """Privacy noise makes counts fractional, or negative."""
    return np.rint(np.maximum(values, 0)).astype(np.int64)


def _share(part: float, whole: float) -> float:
    return min(max(float(part / whole), 0.0), 1.0) if whole else 0.0
