"""A classifier's scores as counts and sums, which add up over sites and folds."""

import numpy as np

from fedflock.arrays import Arrays, Floats, Integers

TEMPERATURES = np.geomspace(1 / 16, 16, 57)
CONFIDENCE_BINS = 10


def tally(
    logits: Floats, labels: Integers, people: Integers, guesses: Integers | None = None
) -> Arrays:
    """Everything that the metrics and the calibration need. A vote gives `guesses` of its own."""
    classes = logits.shape[1]
    guesses = logits.argmax(axis=1) if guesses is None else guesses
    right = guesses == labels
    margins = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    odds = np.exp(margins)
    confidence = 1 / odds.sum(axis=1)
    errors = odds * confidence[:, None] - (labels[:, None] == np.arange(classes))
    bins = np.minimum(np.nan_to_num(confidence) * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    person = np.unique(people, return_inverse=True)[1]
    seen, correct = np.bincount(person), np.bincount(person, right)
    true_margin = margins[np.arange(len(labels)), labels].sum()
    return {
        "confusion": np.bincount(labels * classes + guesses, minlength=classes**2).reshape(
            classes, classes
        ),
        "log_losses": np.array(
            [np.log(np.exp(margins / t).sum(axis=1)).sum() - true_margin / t for t in TEMPERATURES]
        ),
        "reliability": np.array(
            [np.bincount(bins, w, CONFIDENCE_BINS) for w in (None, confidence, right)], dtype=float
        ),
        "squared_errors": np.array((errors**2).sum() / classes),
        "people": np.array(len(seen)),
        # Enough for the variance between people, with no single person's score.
        "moments": np.array([seen @ seen, seen @ correct, correct @ correct], dtype=float),
    }


def accuracy(scores: Arrays) -> float:
    return float(np.trace(scores["confusion"]) / max(scores["confusion"].sum(), 1))


def calibrate(scores: Arrays) -> tuple[float, float]:
    """The temperature that fits these scores best (Guo et al. 2017), and the mean loss at it.

    Flawless scores would ask for certainty, so the loss includes one imagined mistake, by a
    margin that grows as the temperature falls.
    """
    best = int(np.argmin(scores["log_losses"] + 1 / TEMPERATURES))
    loss = scores["log_losses"][best] / max(scores["confusion"].sum(), 1)
    return float(TEMPERATURES[best]), float(loss)
