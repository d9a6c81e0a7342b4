"""A segmenter's scores, from a confusion matrix of pixels."""

import math
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from fedflock.arrays import Arrays, Floats, Integers
from fedflock.metrics.confusion import accuracy, false_positive_rate, precisions, recalls
from fedflock.metrics.scored import Scored
from fedflock.records import Record

# Plain counts of large photos' pixels would overflow a masked sum. Its fixed point holds
# multiples of this unit's inverse exactly.
_UNIT = 2**20
_PIXELS_AT_ONCE = 2**18


class MaskClassScores(Record):
    label: str
    pixels: int
    iou: float
    precision: float
    recall: float


class MaskScores(Scored):
    """Void pixels count nowhere."""

    title: ClassVar[str] = "mean IoU"
    companions: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy")

    mean_iou: float
    """Over the labels that any true or predicted pixel has."""
    accuracy: float
    balanced_accuracy: float
    false_positive_rate: float
    mse: float
    """Between the one-hot predicted and true masks, over pixels and labels."""
    rmse: float
    samples: int
    people: int
    """0 where the data has no subject ids."""
    classes: list[MaskClassScores]
    confusion: list[list[int]]
    """Pixels: a row for each true label, a column for each answer."""

    @property
    def figure(self) -> float:
        return self.mean_iou

    def details(self) -> str:
        return f"Pixel accuracy {self.accuracy:.1%}, balanced {self.balanced_accuracy:.1%}."


def tally_pixels(
    pairs: Iterable[tuple[Integers, Integers]], classes: int, people: Integers
) -> Arrays:
    """For each image, its pixels' predicted and true labels. A true label of -1 is void."""
    counts, images = np.zeros((classes + 1) * classes, np.int64), 0
    for guess, truth in pairs:
        if guess.shape != truth.shape:
            raise ValueError(f"A mask of {guess.shape} cannot be scored against {truth.shape}.")
        guesses, truths = guess.ravel(), truth.ravel()
        for start in range(0, len(truths), _PIXELS_AT_ONCE):
            part = slice(start, start + _PIXELS_AT_ONCE)
            cells = (truths[part].astype(np.intp) + 1) * classes + guesses[part]
            counts += np.bincount(cells, minlength=len(counts))
        images += 1
    return {
        "megapixels": counts.reshape(-1, classes)[1:] / _UNIT,
        "samples": np.array(images),
        "people": np.array(len(np.unique(people))),
    }


def mean_iou(total: Arrays) -> float:
    confusion = _confusion(total)
    occurring = np.count_nonzero(confusion.sum(axis=0) + confusion.sum(axis=1))
    return float(_ious(confusion).sum() / max(occurring, 1))


def summarise_pixels(total: Arrays, labels: Sequence[str], people: int) -> MaskScores:
    """`people` is how many the whole data set has: someone tested in two folds counts once."""
    confusion = _confusion(total)
    actual, recall = confusion.sum(axis=1), recalls(confusion)
    mse = 2 * (1 - accuracy(confusion)) / len(labels)
    return MaskScores(
        mean_iou=mean_iou(total),
        accuracy=accuracy(confusion),
        balanced_accuracy=recall.sum() / max(np.count_nonzero(actual), 1),
        false_positive_rate=false_positive_rate(confusion),
        mse=mse,
        rmse=math.sqrt(mse),
        samples=round(float(total["samples"])),
        people=min(round(float(total["people"])), people),
        classes=[
            MaskClassScores(label=label, pixels=n, iou=iou, precision=p, recall=r)
            for label, n, iou, p, r in zip(
                labels, actual, _ious(confusion), precisions(confusion), recall, strict=True
            )
        ],
        confusion=confusion.tolist(),
    )


def _confusion(total: Arrays) -> Integers:
    return np.rint(np.maximum(total["megapixels"], 0) * _UNIT).astype(np.int64)


def _ious(confusion: Integers) -> Floats:
    right = confusion.diagonal()
    return right / np.maximum(confusion.sum(axis=0) + confusion.sum(axis=1) - right, 1)
