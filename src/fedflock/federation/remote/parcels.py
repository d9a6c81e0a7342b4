"""What crosses a line: a JSON header and a body of numbers. Opening one runs no code."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, Protocol

import numpy as np
import safetensors
import safetensors.numpy

from fedflock.arrays import Arrays
from fedflock.records import Record

Buffer = bytes | bytearray | memoryview
Loss = Literal["late", "gone", "oversized", "garbled"]
"""Why a line brought no reply."""


class Parcel(NamedTuple):
    header: bytes
    body: Buffer = b""


class Line(Protocol):
    """Carries parcels to sites and back. Threads can share it."""

    def ready(self) -> set[str]:
        """The addresses that are connected, and not still busy with a round that they missed."""

    def exchange(
        self, parcels: Mapping[str, Parcel], seconds: float
    ) -> Iterator[tuple[str, Parcel | Loss]]:
        """One outcome for each address, as they come, and all within `seconds`."""


def wrap(header: Record, body: Buffer = b"") -> Parcel:
    return Parcel(header.model_dump_json().encode(), body)


def pack_arrays(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()})


def unpack_arrays(body: Buffer) -> Arrays:
    """Raises ValueError for anything but arrays of real numbers."""
    try:
        arrays = safetensors.numpy.load(bytes(body))
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise ValueError("Not a set of arrays.") from error
    if any(array.dtype.kind not in "iuf" for array in arrays.values()):
        raise ValueError("Not real numbers.")
    return arrays
