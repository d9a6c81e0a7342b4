"""What a sound reply looks like. Sites check their own, and the coordinator whatever it can see."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedflock.arrays import Arrays
from fedflock.federation.remote.letters import Layout
from fedflock.federation.strategies import trust

_SAMPLE_COUNTS = ("samples", "people", "counts", "confusion", "probed", "faces_missing")
_LEAST_TRUST, _MOST_TRUST = trust(math.inf, 0, 1) / 1.01, trust(0, math.inf, 1) * 1.01


def layout_of(arrays: Arrays) -> Layout:
    return tuple((name, _type_of(arrays[name]), arrays[name].shape) for name in sorted(arrays))


def size_of_layout(layout: Layout) -> int:
    return sum(math.prod(shape) for _, _, shape in layout)


def blank(layout: Layout, value: float = 0) -> Arrays:
    """Counts are zero, and everything else is `value`."""
    return {
        name: np.full(shape, 0 if kind == "int64" else value, kind) for name, kind, shape in layout
    }


def fault_in(reply: Arrays, samples: int | None, bound: float) -> str | None:
    """`samples` is how many the reply can cover, unless its counts are noisy."""
    for name, values in reply.items():
        if name.endswith("/thresholds"):  # Trees only compare with these, and never add them.
            continue
        # NaN fails both comparisons.
        if values.size and not -bound < float(values.min()) <= float(values.max()) < bound:
            return "not-finite"
    if samples is None:
        return None
    is_negative = any(v.dtype.kind == "i" and (v < 0).any() for v in reply.values())
    if is_negative or any((c < 0).any() or c.sum() > samples + 0.5 for c in _counts(reply)):
        return "counts"
    if "weight" in reply:
        counted = reply.get("samples", 0)
        is_sound = (_LEAST_TRUST * counted <= reply["weight"]) & (
            reply["weight"] <= _MOST_TRUST * counted
        )
        return None if np.all(is_sound) else "counts"
    return None


def cap_weight(reply: Arrays, most_samples: float) -> bool:
    """Have a model update count for at most so many samples. True if it had counted for more."""
    if "update" not in reply or reply["samples"] <= most_samples:
        return False
    share = int(most_samples) / float(reply["samples"])
    weighted = reply.keys() & {"update", "weight", "loss"}
    reply.update({name: np.asarray(reply[name] * share) for name in weighted})
    reply["samples"] = np.array(int(most_samples))
    return True


def _counts(reply: Arrays) -> Iterator[NDArray[Any]]:
    yield from (reply[name] for name in _SAMPLE_COUNTS if name in reply)
    if "labels" in reply:  # A scene shows several, so it is each that cannot pass the samples.
        yield from reply["labels"].reshape(-1, 1)
    if "gram" in reply and "by_class" in reply:  # A constant feature's sums, over two views.
        yield reply["by_class"][-1] / 2


def _type_of(values: NDArray[Any]) -> Literal["int64", "float32", "float64"]:
    if values.dtype.kind != "f":
        return "int64"
    return "float64" if values.itemsize == 8 else "float32"
