"""Forked copies of this process, for many small sites, whose time is the interpreter's.

Threads would take turns at the interpreter lock. A fork shares the sites' data without copying it.
"""

import math
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from fedflock.arrays import Arrays
from fedflock.federation.seam import Request, size_of
from fedflock.threads import ordered_map

_BATCHES_PER_WORKER = 3
_BYTES_PER_BATCH = 2**23

_inherited: Sequence[Any] = ()


def can_fork() -> bool:
    """Elsewhere, system libraries do not survive a fork."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


class Forks:
    def __init__(self, sites: Sequence[Any], workers: int) -> None:
        self._workers = workers
        context = multiprocessing.get_context("fork")
        self._pool = ProcessPoolExecutor(workers, context, _settle_in, (sites,))
        with warnings.catch_warnings():
            # Python warns of this process's other threads, but they are idle between requests.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._pool.submit(int)

    def answers(self, request: Request, sites: Sequence[int]) -> Iterator[Arrays]:
        by_size = math.ceil(len(sites) * size_of(request.arrays) / _BYTES_PER_BATCH)
        count = min(max(_BATCHES_PER_WORKER * self._workers, by_size), len(sites))
        batches, ahead = np.array_split(np.asarray(sites), count), 2 * self._workers
        try:
            for replies in ordered_map(self._pool, partial(_answer, request), batches, ahead):
                yield from replies
        except BrokenExecutor:
            raise MemoryError("The system killed a worker.") from None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _settle_in(sites: Sequence[Any]) -> None:
    global _inherited
    _inherited = sites
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers for both.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """An orphan would hold the run folder's lock for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _answer(request: Request, sites: Sequence[int]) -> list[Arrays]:
    return [request.answer(_inherited[site]) for site in sites]
