"""Figures of a confusion matrix: a row for each true label, a column for each answer."""

import numpy as np

from fedflock.arrays import Floats, Integers


def accuracy(confusion: Floats | Integers) -> float:
    return float(np.trace(confusion) / confusion.sum()) if confusion.any() else 0.0


def recalls(confusion: Integers) -> Floats:
    return confusion.diagonal() / np.maximum(confusion.sum(axis=1), 1)


def precisions(confusion: Integers) -> Floats:
    return recalls(confusion.T)


def false_positive_rate(confusion: Integers) -> float:
    """Each label against the rest, averaged over the labels that are there or were answered."""
    actual, guessed = confusion.sum(axis=1), confusion.sum(axis=0)
    rates = (guessed - confusion.diagonal()) / np.maximum(actual.sum() - actual, 1)
    return float(rates.sum() / max(np.count_nonzero(actual + guessed), 1))
