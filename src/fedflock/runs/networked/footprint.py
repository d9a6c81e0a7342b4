"""Keep a site's memory near what it needs. Only glibc has to be told."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_REUSED_BYTES = 3 * 2**20
"""Blocks up to this size, such as a reply's chunks, are kept for the next use once freed."""


def keep_heap_small() -> None:
    """Left alone, glibc keeps a heap for each thread, and holds on to ever larger blocks."""
    if _GLIBC:
        _GLIBC.mallopt(_ARENA_MAX, 1)
        _GLIBC.mallopt(_MMAP_THRESHOLD, _REUSED_BYTES)
        _GLIBC.mallopt(_TRIM_THRESHOLD, 4 * _REUSED_BYTES)


@contextmanager
def frugally() -> Iterator[None]:
    """Hand back all that is freed, which is slower: for the steps where memory peaks."""
    if not _GLIBC:
        yield
        return
    _GLIBC.malloc_trim(0)
    _GLIBC.mallopt(_MMAP_THRESHOLD, 2**17)
    try:
        yield
    finally:
        _GLIBC.malloc_trim(0)
        _GLIBC.mallopt(_MMAP_THRESHOLD, _REUSED_BYTES)
