"""The carrier for sites in this process: warm threads that share the data and copy nothing."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import TracebackType
from typing import Any, Self

from fedflock.arrays import Arrays
from fedflock.federation.forks import Forks, can_fork
from fedflock.federation.seam import Federation, Request, Traffic, add_up, size_of
from fedflock.threads import ordered_map

_FEWEST_FORKED = 8


class LocalFederation(Federation):
    """Replies are summed in the sites' order, so the number of workers changes no result.

    `pooled`, if given, holds every site's samples. It answers in their place the requests that
    sum over samples, which spares a thousand small sites a full-sized reply each.
    """

    inspected = True

    def __init__(self, sites: dict[str, Any], workers: int, pooled: Any = None) -> None:
        self.names = list(sites)
        self.traffic = Traffic()
        self._sites = list(sites.values())
        self._pooled = pooled
        # Three sites on two cores finish sooner sharing the cores than queueing for them.
        threads = len(sites) if len(sites) < 2 * workers else workers
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="site")
        self._ahead = 2 * threads
        self._counting = threading.Lock()
        self._workers = workers
        self._forks: Forks | None = None
        self._warm: Hashable | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        self._pool.shutdown(wait=kind is None, cancel_futures=True)
        self._close_forks()

    def total(self, request: Request, sites: Sequence[int] | None = None) -> Arrays:
        if sites is None and request.sums_over_samples and self._pooled is not None:
            reply = request.answer(self._pooled)
            self._count(request, reply, len(self._sites), exchanges=1)
            return reply
        return add_up(self.each(request, sites))

    def each(self, request: Request, sites: Sequence[int] | None = None) -> Iterator[Arrays]:
        asked = range(len(self._sites)) if sites is None else sites
        for place, reply in enumerate(self._answers(request, asked)):
            self._count(request, reply, 1, exchanges=int(place == 0))
            yield reply

    def _answers(self, request: Request, asked: Sequence[int]) -> Iterator[Arrays]:
        is_crowd = self._workers > 1 and len(asked) >= max(2 * self._workers, _FEWEST_FORKED)
        key = request.fork_key(self._sites[0]) if is_crowd and can_fork() else None
        if key is not None and key == self._warm:
            self._forks = self._forks or Forks(self._sites, self._workers)
            yield from self._forks.answers(request, asked)
            return
        sites = [self._sites[index] for index in asked]
        yield from ordered_map(self._pool, request.answer, sites, self._ahead)
        if key is not None:  # Only forks made from now on inherit what this request had made.
            self._close_forks()
            self._warm = key

    def _close_forks(self) -> None:
        if self._forks:
            self._forks.close()
        self._forks = None

    def _count(self, request: Request, reply: Arrays, sites: int, exchanges: int) -> None:
        with self._counting:
            self.traffic.to_sites += sites * size_of(request.arrays)
            self.traffic.from_sites += sites * size_of(reply)
            self.traffic.exchanges += exchanges
