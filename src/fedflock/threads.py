"""Threads for work that releases the interpreter lock: decoding, ONNX Runtime, BLAS, PyTorch."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """How many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    pool: Executor, function: Callable[[T], R], items: Iterable[T], ahead: int
) -> Iterator[R]:
    """Yield results in order, with at most `ahead` waiting, so that memory stays bounded."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def on_all_cores(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map over one process-wide pool. `function` must not call this again: it would deadlock."""
    return ordered_map(_shared_pool(), function, items, 4 * cores())


def side_by_side(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map on threads of their own, for coordinating work that mostly waits for sites."""
    pool = ThreadPoolExecutor(8, thread_name_prefix="coordinator")
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@cache
def _shared_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), thread_name_prefix="fedflock")


# A forked child inherits the pool but none of its threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_pool.cache_clear)
