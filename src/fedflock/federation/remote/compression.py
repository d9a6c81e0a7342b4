"""Smaller model updates, for inspected mode. A masked update looks random and cannot shrink."""

import math

import numpy as np

from fedflock.arrays import Arrays
from fedflock.federation.remote.settings import Compression

_BLOCK = 256


def compress(reply: Arrays, method: Compression, keep: float) -> Arrays:
    """`int8` rounds blocks of values; `top` first drops all but the largest `keep` of them."""
    if method == "none" or "update" not in reply:
        return reply
    packed = dict(reply)
    values = packed.pop("update")
    if method == "top":
        kept = np.zeros(len(values), bool)
        count = math.ceil(keep * len(values))
        kept[np.argpartition(np.abs(values), -count)[-count:]] = True
        packed["update/kept"], values = np.packbits(kept), values[kept]
    blocks = np.pad(values, (0, -len(values) % _BLOCK)).reshape(-1, _BLOCK)
    scales = np.maximum(np.abs(blocks).max(axis=1, keepdims=True) / 127, 1e-30).astype(np.float32)
    levels = np.rint(blocks / scales).astype(np.int8)
    return packed | {"update/scales": scales, "update/levels": levels}


def expand(reply: Arrays, size: int) -> Arrays:
    """Undo `compress` for a model of `size` weights. Raises ValueError if the parts disagree."""
    if "update/levels" not in reply:
        return reply
    plain = dict(reply)
    levels, scales = plain.pop("update/levels"), plain.pop("update/scales", None)
    bits = plain.pop("update/kept", None)
    if scales is None or scales.shape != (*levels.shape[:1], 1) or levels.ndim != 2:
        raise ValueError("The scales do not fit the levels.")
    kept = np.ones(size, bool) if bits is None else np.unpackbits(bits.astype(np.uint8), count=size)
    places = np.flatnonzero(kept)
    if not 0 <= levels.size - len(places) < _BLOCK:
        raise ValueError("The levels do not fit the model.")
    update = np.zeros(size, np.float32)
    with np.errstate(all="ignore"):  # The caller checks the result.
        update[places] = (levels * scales).ravel()[: len(places)]
    return plain | {"update": update}
