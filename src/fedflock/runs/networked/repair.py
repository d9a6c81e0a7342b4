"""Make noisy totals fit to use: no negative count or variance. This spends no privacy."""

import numpy as np

from fedflock.arrays import Arrays, Floats, Integers

_VARIANCE_FLOOR = 0.05
"""Of the mean variance."""


def repair(total: Arrays, samples: int) -> Arrays:
    """`samples`, the number in the total's cells, is known without noise."""
    if "triangle" in total:
        return _feature_sums(total)
    if "products" in total:
        counts = np.maximum(total["counts"], 1)
        by_class = _as_voting(total["by_class"], counts)
        products = _with_real_scatter(total["products"], by_class, counts)
        products += _noise_floor(total["products"]) / 8
        return {"products": products, "by_class": by_class, "counts": counts}
    if "curvature" in total:
        curvature = total["curvature"]
        return total | {
            "curvature": _without_negative_directions(curvature) + _noise_floor(curvature)
        }
    signed = ("update", "statistics")
    total = {
        name: v if name in signed else np.asarray(np.maximum(v, 0)) for name, v in total.items()
    }
    if "labels" in total:
        total |= {"labels": _apportion(total["labels"], samples), "samples": np.array(samples)}
    elif "samples" in total:
        total["samples"] = np.asarray(np.clip(total["samples"], samples / 4, samples))
    if "statistics" in total and total["statistics"].size and samples:
        means, squares = total["statistics"] / total["samples"]
        variances = squares - means**2
        variances = np.maximum(variances, _VARIANCE_FLOOR * np.abs(variances).mean())
        total["statistics"] = np.stack([means, variances + means**2]) * total["samples"]
    if "confusion" in total:
        counted = min(max(round(total["confusion"].sum()), 1), samples)
        total["confusion"] = _apportion(total["confusion"], counted)
        total["moments"] = np.maximum(total["moments"], 1)
        seen = np.minimum(total["reliability"][0], samples)
        total["reliability"] = np.minimum(total["reliability"], seen)
    return total


def _feature_sums(total: Arrays) -> Arrays:
    """As `ridge.sums` gives them."""
    sums, counts = total["sums"], np.maximum(total["weights"], 1e-3)
    width, count, overall = len(sums), max(counts.sum(), 1), sums.sum(axis=1, keepdims=True)
    lower = np.zeros((width, width), np.float32)
    lower[np.tri(width, dtype=bool)] = total["triangle"]
    products = _with_real_scatter(lower + np.tril(lower, -1).T, overall, np.array([count]))
    gram = np.block([[products, overall], [overall.T, count]])
    return {
        "gram": gram[np.tri(width + 1, dtype=bool)].astype(np.float32),
        "by_class": np.vstack([sums, counts * count / counts.sum()]).astype(np.float32),
    }


def _as_voting(by_class: Floats, counts: Floats) -> Floats:
    """Keep only how far each head favours the true label: a rare label's sums are all noise."""
    plain = (np.eye(len(counts)) - (counts / counts.sum())[:, None]) * counts
    heads = by_class.reshape(-1, *plain.shape)
    strengths = np.maximum(np.tensordot(heads, plain) / np.sum(plain**2), 1e-6)
    return np.kron(strengths[:, None], plain)


def _noise_floor(matrix: Floats) -> Floats:
    """As large as the noise in any direction. Only noise makes such a matrix lopsided."""
    return np.linalg.norm(matrix - matrix.T, 2) / 2 * np.eye(len(matrix))


def _with_real_scatter(products: Floats, sums: Floats, counts: Floats) -> Floats:
    """The nearest products whose scatter about these means has no negative variance."""
    between = (sums / counts) @ sums.T
    return _without_negative_directions(products - between) + between


def _without_negative_directions(matrix: Floats) -> Floats:
    values, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    return (axes * np.maximum(values, 0)) @ axes.T


def _apportion(shares: Floats, count: int) -> Integers:
    """Whole numbers in those proportions that add up to `count`."""
    running = np.cumsum(shares + 1e-9)
    marks = np.rint(count * running / running[-1]).astype(np.int64)
    return np.diff(marks, prepend=0).reshape(shares.shape)
