"""Ridge regression from sums that add up over sites and over folds.

Features are extended by a constant 1, so one Gram matrix holds their count, sums and products.
Each weight is penalised by its feature's variance, which equals standardising the features.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflock.arrays import Arrays, Floats, Integers

_ROWS_AT_ONCE = 4096
_BAND = 128
_LARGEST_PENALTY = 1e6
_VARIANCE_FLOOR = 1e-3
"""Of the mean variance: a feature that is all but constant must not be blown up to matter."""


def in_parts(samples: NDArray[Any]) -> list[NDArray[Any]]:
    """At least one part, and none so large that a copy of its features would matter."""
    return [samples[at : at + _ROWS_AT_ONCE] for at in range(0, len(samples) or 1, _ROWS_AT_ONCE)]


def sums(features: Floats, rows: Integers, labels: Integers, classes: int) -> Arrays:
    """The Gram matrix's lower triangle, and each class's feature sums."""
    width = features.shape[1] + 1
    gram = np.zeros(width * (width + 1) // 2, np.float32)
    by_class = np.zeros((width, classes), np.float32)
    for chunk in in_parts(rows) if len(rows) else ():
        extended = _extend(features[chunk])
        # In bands, as a site on a small device has no room for the whole square.
        for top in range(0, width, _BAND):
            bottom = min(top + _BAND, width)
            band = extended[:, top:bottom].T @ extended[:, :bottom]
            packed = slice(top * (top + 1) // 2, bottom * (bottom + 1) // 2)
            gram[packed] += band[np.tri(bottom - top, bottom, top, dtype=bool)]
        by_class += extended.T @ np.eye(classes, dtype=np.float32)[labels[chunk]]
    return {"gram": gram, "by_class": by_class}


def solve(total: Arrays, penalty: float) -> Floats:
    """Weights, the bias last, that predict a class's indicator less its share of the samples."""
    from scipy import linalg

    by_class = total["by_class"]
    count = by_class[-1].sum()
    if not count:
        return np.zeros_like(by_class)
    gram = _unpack(total["gram"], len(by_class))
    targets = by_class - np.outer(gram[-1], by_class[-1] / count)
    means, squares = gram[-1, :-1] / count, gram.diagonal()[:-1] / count
    features = np.arange(len(means))
    gram[features, features] += penalty * count * _floored(squares - means**2, squares)
    # Transposed, it is the upper triangle in LAPACK's own order, so nothing is copied.
    try:
        factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:  # Near-identical images: rounding outweighs so small a penalty.
        if penalty > _LARGEST_PENALTY:
            raise
        return solve(total, 10 * penalty)
    return np.asarray(linalg.cho_solve(factor, targets, check_finite=False))


def solve_locally(features: Floats, labels: Integers, classes: int, penalty: float) -> Floats:
    """`solve` for one who holds the samples: far cheaper where they are fewer than the features."""
    count, width = features.shape
    if not 0 < count < width:
        return solve(sums(features, np.arange(count), labels, classes), penalty)
    features = features.astype(np.float32)
    means = features.mean(axis=0)
    centred = features - means
    scaled = centred / _floored(centred.var(axis=0), (features**2).mean(axis=0))
    targets = np.eye(classes, dtype=np.float32)[labels]
    kernel = scaled @ centred.T + np.float32(penalty * count) * np.eye(count, dtype=np.float32)
    weights = scaled.T @ np.linalg.solve(kernel, targets - targets.mean(axis=0))
    return np.vstack([weights, -means @ weights])


def predict(weights: Floats, features: Floats) -> Floats:
    return np.asarray(features.astype(np.float32) @ weights[:-1] + weights[-1])


def agreement(weights: Floats, held_out: Arrays) -> Floats:
    """Sums of scores x targets, scores squared and targets squared, with no sample in hand."""
    from scipy.linalg import blas

    by_class = held_out["by_class"].astype(float)
    counts = by_class[-1]
    shares = counts / max(counts.sum(), 1)
    targets = by_class - np.outer(by_class.sum(axis=1), shares)
    # Row by row, a lower triangle is packed just as BLAS packs an upper one by columns.
    squares = sum(w @ blas.sspmv(len(w), 1.0, held_out["gram"], w) for w in weights.T)
    return np.array([np.sum(weights * targets), squares, counts @ (1 - shares)])


def unexplained(agreed: Floats) -> float:
    """The share of the targets' variance that the scores, at their best scale, leave unexplained.

    The free scale matters: shrinkage shortens all scores, which costs a classifier nothing.
    """
    cross, scores, targets = agreed
    return float(1 - cross**2 / (scores * targets)) if min(cross, scores, targets) > 0 else 1.0


def _extend(features: Floats) -> Floats:
    extended = np.ones((len(features), features.shape[1] + 1), np.float32)
    extended[:, :-1] = features
    return extended


def _floored(variances: Floats, squares: Floats) -> Floats:
    # The second term outweighs the rounding in single-precision sums.
    floor = _VARIANCE_FLOOR * max(float(variances.mean()), 1e-9) + 1e-3 * squares
    return np.asarray(np.maximum(variances, floor))


def _unpack(triangle: Floats, width: int) -> Floats:
    matrix = np.zeros((width, width), np.float32)
    matrix[_lower(width)] = triangle
    return matrix


@lru_cache(maxsize=4)
def _lower(width: int) -> NDArray[np.bool_]:
    return np.tri(width, dtype=bool)
