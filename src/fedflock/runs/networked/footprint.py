"""Keep a site's memory near what it needs. Only glibc has to be told."""

import ctypes
import platform
import sys

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_MMAP_THRESHOLD, _ARENA_MAX = -3, -8


def keep_heap_small() -> None:
    """Left alone, glibc keeps a heap for each thread, and holds on to ever larger blocks."""
    if _GLIBC:
        _GLIBC.mallopt(_MMAP_THRESHOLD, 2**17)
        _GLIBC.mallopt(_ARENA_MAX, 1)


def release_heap() -> None:
    # Training wants its freed buffers kept, and torch dwarfs them anyway.
    if _GLIBC and "torch" not in sys.modules:
        _GLIBC.malloc_trim(0)
