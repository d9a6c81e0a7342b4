"""A classifier's figures, from a summed tally."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.special import stdtrit

from fedflock.arrays import Arrays
from fedflock.metrics.confusion import false_positive_rate, precisions, recalls
from fedflock.metrics.scored import Scored
from fedflock.metrics.tally import TEMPERATURES
from fedflock.records import Record


class ClassScores(Record):
    label: str
    samples: int
    precision: float
    recall: float
    f1: float


class ConfidenceBin(Record):
    samples: int
    confidence: float
    accuracy: float


class Scores(Scored):
    title: ClassVar[str] = "accuracy"
    companions: ClassVar[tuple[str, ...]] = ("macro_f1", "log_loss")

    accuracy: float
    interval: tuple[float, float]
    """95%, of the accuracy."""
    balanced_accuracy: float
    macro_f1: float
    log_loss: float
    calibration_error: float
    false_positive_rate: float | None = None
    """Like the next two, None in the runs of a release that did not measure it."""
    mse: float | None = None
    """Between the probabilities and the one-hot truth, over samples and labels."""
    rmse: float | None = None
    samples: int
    people: int
    """0 where the data has no subject ids."""
    faces_missing: int
    classes: list[ClassScores]
    confusion: list[list[int]]
    """A row for each true label, a column for each answer."""
    reliability: list[ConfidenceBin]

    @property
    def figure(self) -> float:
        return self.accuracy

    def details(self) -> str:
        return f"Balanced accuracy {self.balanced_accuracy:.1%}, macro F1 {self.macro_f1:.1%}."

    def headline(self) -> str:
        low, high = self.interval
        return f"{self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"

    def cautions(self) -> list[str]:
        return ["One person was tested, which allows no interval: add people."] * (self.people == 1)


def summarise(total: Arrays, labels: Sequence[str], people: int) -> Scores:
    """`people` is how many the whole data set has: someone tested in two folds counts once."""
    confusion = np.rint(total["confusion"]).astype(int)
    right, actual, guessed = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    samples, present = int(actual.sum()), actual > 0
    recall, precision = recalls(confusion), precisions(confusion)
    f1 = 2 * right / np.maximum(actual + guessed, 1)
    _, confidence, correct = total["reliability"]
    clusters = min(round(float(total["people"])), people or samples)
    mse = max(float(total["squared_errors"]), 0) / samples  # Privacy noise can be negative.
    return Scores(
        accuracy=right.sum() / samples,
        interval=interval(int(right.sum()), samples, clusters, total["moments"].tolist()),
        balanced_accuracy=recall[present].mean(),
        macro_f1=f1[present].mean(),
        log_loss=np.interp(0, np.log(TEMPERATURES), total["log_losses"]) / samples,
        calibration_error=np.abs(confidence - correct).sum() / samples,
        false_positive_rate=false_positive_rate(confusion),
        mse=mse,
        rmse=math.sqrt(mse),
        samples=samples,
        people=clusters if people else 0,
        faces_missing=round(float(total["faces_missing"])),
        classes=[
            ClassScores(label=label, samples=n, precision=p, recall=r, f1=f)
            for label, n, p, r, f in zip(
                labels, actual.tolist(), precision, recall, f1, strict=True
            )
        ],
        confusion=confusion.tolist(),
        reliability=[
            ConfidenceBin(samples=round(n), confidence=c / n, accuracy=k / n)
            for n, c, k in total["reliability"].T.tolist()
            if round(n)
        ],
    )


def interval(
    right: int, samples: int, people: int, moments: Sequence[float]
) -> tuple[float, float]:
    """Wilson's interval, widened for the variance between people (Korn and Graubard 1998).

    That variance is what resampling people converges to, and needs only sums over them.
    """
    if people < 2:
        return 0.0, 1.0
    share = right / samples
    seen_squared, seen_by_right, right_squared = moments
    residuals = right_squared - 2 * share * seen_by_right + share**2 * seen_squared
    variance = residuals / samples**2 * people / (people - 1)
    if right in (0, samples):  # No spread to measure, so assume that a person's frames agree.
        effective = samples**2 / seen_squared
    else:
        effective = min(samples, share * (1 - share) / max(variance, 1e-12))
    weight = float(stdtrit(people - 1, 0.975)) ** 2 / effective
    centre = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(min(centre - reach, share), 0.0), min(max(centre + reach, share), 1.0)
