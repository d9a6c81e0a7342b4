"""Several heads' scores -> one set of logits, fitted to the sums of their held-out scores.

First, non-negative weights for the heads (stacked regression, Breiman 1996). Then a linear
discriminant on the blended scores, which moves each boundary to where unseen people need it.
Last, one Newton step of logistic regression, which attends to the samples near those boundaries.
"""

import numpy as np

from fedflock.arrays import Arrays, Floats, Integers

_PRIOR_SAMPLES = 20
"""How many samples' worth of belief goes to the plain reading, that the top score wins."""
_EVENNESS = 0.02
"""Heads that agree could trade weight freely; this much penalty makes them share it."""
_NEWTON_PENALTY = 0.15
MOST_LABELS_REFINED = 20
"""The curvature grows with the fourth power of the number of labels."""


def sums(scores: Floats, labels: Integers) -> Arrays:
    """`scores` is (samples, heads, classes)."""
    count, heads, classes = scores.shape
    flat = scores.reshape(count, heads * classes).astype(float)
    members = np.eye(classes)[labels]
    return {"products": flat.T @ flat, "by_class": flat.T @ members, "counts": members.sum(axis=0)}


def head_weights(total: Arrays) -> Floats:
    from scipy.optimize import nnls

    counts = total["counts"]
    classes = len(counts)
    heads = len(total["by_class"]) // classes
    products = np.einsum("icjc->ij", total["products"].reshape(heads, classes, heads, classes))
    by_class = total["by_class"].reshape(heads, classes, classes)
    targets = np.einsum("icc->i", by_class) - by_class.sum(axis=2) @ (counts / counts.sum())
    root = np.linalg.cholesky(products + np.diag(_EVENNESS * products.diagonal() + 1e-9))
    weights: Floats = nnls(root.T, np.linalg.solve(root, targets))[0]
    # Not worth a backbone's time in every prediction.
    weights[weights < 0.05 * weights.sum()] = 0
    return weights if weights.any() else np.eye(heads)[0]


def discriminant(total: Arrays, weights: Floats, *, balance: bool) -> Floats:
    """A matrix from the blended scores to logits, the bias last."""
    counts = total["counts"]
    classes, count = len(counts), counts.sum()
    blend = np.kron(weights[:, None], np.eye(classes))
    products, by_class = blend.T @ total["products"] @ blend, blend.T @ total["by_class"]

    plain = np.eye(classes) - (counts / count)[:, None]
    plain *= max(np.sum(plain * by_class) / max(np.sum(plain**2 * counts), 1e-9), 1e-3)
    means = (by_class + _PRIOR_SAMPLES * plain) / (counts + _PRIOR_SAMPLES)
    scatter = products - means @ by_class.T - by_class @ means.T + (means * counts) @ means.T
    round_scatter = np.eye(classes) * max(np.trace(scatter) / count / classes, 1e-6)
    prior = _PRIOR_SAMPLES * classes
    spread = (scatter + prior * round_scatter) / (count + prior)

    matrix = np.linalg.solve(spread, means)
    bias = -0.5 * np.sum(matrix * means, axis=0)
    if not balance:
        bias += np.log((counts + 0.5) / count)
    mixing = np.vstack([matrix, bias])
    # A label with no training sample must never be the answer: it stays below the others' mean.
    mixing[:, counts == 0] = mixing[:, counts > 0].mean(axis=1, keepdims=True)
    mixing[-1, counts == 0] -= 100
    return mixing


def slopes(blended: Floats, labels: Integers, mixing: Floats) -> Arrays:
    """The gradient and the curvature of the summed log loss, at a discriminant."""
    inputs = np.column_stack([blended, np.ones(len(blended))])
    logits = inputs @ mixing
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances, eye = odds / odds.sum(axis=1, keepdims=True), np.eye(mixing.shape[1])
    spread = inputs[:, :, None] * chances[:, None]
    flat = spread.reshape(len(inputs), mixing.size)
    diagonal = np.tensordot(spread, inputs, (0, 0))[..., None] * eye[:, None]
    return {
        "gradient": inputs.T @ (chances - eye[labels]),
        "curvature": diagonal.reshape(mixing.size, -1) - flat.T @ flat,
    }


def newton_step(total: Arrays, mixing: Floats) -> Floats:
    curvature = total["curvature"] + _NEWTON_PENALTY * np.eye(mixing.size)
    return mixing - np.linalg.solve(curvature, total["gradient"].ravel()).reshape(mixing.shape)
