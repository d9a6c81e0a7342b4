"""Typed letters to named sites, over any line."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from pydantic import ValidationError

from fedflock.federation.remote.letters import (
    ATTEMPTS,
    PASSING,
    REASONS,
    REPLIES,
    Letter,
    Refused,
    Reply,
)
from fedflock.federation.remote.parcels import Buffer, Line, wrap
from fedflock.federation.seam import Traffic

R = TypeVar("R", bound=Reply)

_POLL_SECONDS = 0.05


class Post:
    def __init__(self, line: Line, deadline: float) -> None:
        self._line, self._deadline = line, deadline
        self.addresses: dict[str, str] = {}
        """By name, for a line that does not know sites by their names."""
        self.traffic = Traffic()
        self._counting = threading.Lock()

    def ready(self) -> set[str]:
        names = {address: name for name, address in self.addresses.items()}
        return {names.get(address, address) for address in self._line.ready()}

    def wait_for(self, is_enough: Callable[[set[str]], bool], seconds: float) -> set[str]:
        """Who is ready, as soon as that is enough or the time is up."""
        until = time.monotonic() + seconds
        while not is_enough(ready := self.ready()) and time.monotonic() < until:
            time.sleep(_POLL_SECONDS)
        return ready

    def send(
        self,
        letters: Mapping[str, Letter],
        expected: type[R],
        body: Buffer = b"",
        seconds: float | None = None,
    ) -> Iterator[tuple[str, R | Refused, Buffer]]:
        """Each site's reply as it comes. Whatever goes wrong arrives as a `Refused`."""
        names = {self.addresses.get(name, name): name for name in letters}
        parcels = {address: wrap(letters[name], body) for address, name in names.items()}
        self._count(to_sites=sum(len(parcel.header) + len(body) for parcel in parcels.values()))
        for address, parcel in self._line.exchange(parcels, seconds or self._deadline):
            if isinstance(parcel, str):
                yield names[address], Refused(reason=parcel), b""
                continue
            self._count(from_sites=len(parcel.header) + len(parcel.body))
            try:
                reply = REPLIES.validate_json(parcel.header)
            except ValidationError:
                reply = None
            if isinstance(reply, expected):
                yield names[address], reply, parcel.body
            elif isinstance(reply, Refused) and reply.reason in REASONS:
                yield names[address], reply, b""
            else:
                yield names[address], Refused(reason="garbled"), b""

    def insist(
        self, letter: Letter, sites: Iterable[str], expected: type[R], wait: float
    ) -> dict[str, R | Refused]:
        """For a letter that every site must answer: wait for those that are away, and ask again.

        A slow machine can miss its heartbeats while it loads PyTorch.
        """
        replies: dict[str, R | Refused] = {}
        owing = set(sites)
        for attempt in range(ATTEMPTS):
            if attempt and not owing <= self.wait_for(owing.issubset, wait):
                break
            for site, reply, _ in self.send(dict.fromkeys(sorted(owing), letter), expected):
                replies[site] = reply
                if not (isinstance(reply, Refused) and reply.reason in PASSING):
                    owing.remove(site)
            if not owing:
                break
        return replies

    def _count(self, to_sites: int = 0, from_sites: int = 0) -> None:
        with self._counting:
            self.traffic.to_sites += to_sites
            self.traffic.from_sites += from_sites
            self.traffic.exchanges += bool(to_sites)
