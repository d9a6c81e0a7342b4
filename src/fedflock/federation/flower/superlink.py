"""Flower's SuperLink on a thread of the coordinator, as a `Line`.

Sharing the process is what leaves nothing behind, however the coordinator ends.
"""

import asyncio
import json
import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import uvicorn
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

from fedflock.errors import FedflockError
from fedflock.federation.flower.gate import Gate, Standing
from fedflock.federation.flower.internals import CHUNK_BYTES, Link
from fedflock.federation.parties.address import Address
from fedflock.federation.parties.folders import CoordinatorFolder
from fedflock.federation.parties.keys import read_private_key
from fedflock.federation.remote.parcels import Loss, Parcel
from fedflock.files import write_atomically

_HOLD_SECONDS = 10
"""How long a node's call for letters is kept open, so that it need not poll."""
_LOOK_SECONDS = 0.25


@dataclass
class _Letter:
    site: str
    node: int
    loss: Loss | None = None


class SuperLink:
    def __init__(self, folder: CoordinatorFolder, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self.link = Link()
        self._changed = threading.Condition()
        """Guards all that follows, and is notified when part of a reply arrives."""
        self._roster_stamp: tuple[int, int] | None = None
        self._names: dict[bytes, str] = {}
        self._revoked: set[bytes] = set()
        self._nodes: dict[str, int] = {}
        self._connected: set[str] | None = None
        self._behind: set[int] = set()
        self._open: dict[str, _Letter] = {}
        self._holds: dict[int, asyncio.Future[None]] = {}
        self._server_thread: threading.Thread | None = None
        self._is_closing = False

    @contextmanager
    def serving(self, address: Address) -> Iterator[None]:
        self._refresh()
        server = uvicorn.Server(self._configure())
        with _listening(address) as listener:
            self._server_thread = thread = threading.Thread(
                target=server.run, args=([listener],), name="superlink", daemon=True
            )
            thread.start()
            try:
                yield
            finally:
                with self._changed:
                    server.should_exit = self._is_closing = True
                    for node in list(self._holds):
                        self._wake(node)
                thread.join(5)

    def ready(self) -> set[str]:
        with self._changed:
            online = self._refresh()
            return {name for name in online if self._nodes[name] not in self._behind}

    def exchange(
        self, parcels: Mapping[str, Parcel], seconds: float
    ) -> Iterator[tuple[str, Parcel | Loss]]:
        until = time.monotonic() + seconds
        with self._changed:
            nodes = {self._nodes[site]: site for site in parcels if site in self._nodes}
            posted = self.link.post({node: parcels[site] for node, site in nodes.items()})
            for node, letter in posted.items():
                self._open[letter] = _Letter(nodes[node], node)
                self._wake(node)
        waiting = set(posted.values())
        try:
            yield from ((site, "gone") for site in parcels if site not in nodes.values())
            while waiting:
                yield self._next_outcome(waiting, until)
        finally:
            with self._changed:
                for letter in waiting:
                    self._close(letter)

    async def before_pull(self, node: int) -> None:
        with self._changed:
            self._behind.discard(node)
            # A node takes one letter at a time, so one that asks while owing a reply has lost it.
            owed = [letter for letter, facts in self._open.items() if facts.node == node]
            if sum(map(self.link.redeliver, owed)) or self._is_closing:
                return
            self._wake(node)
            self._holds[node] = hold = asyncio.get_running_loop().create_future()
        await asyncio.wait([hold], timeout=_HOLD_SECONDS)

    def wants_reply(self, node: int, letter: str, chunks: int) -> bool:
        with self._changed:
            facts = self._open.get(letter)
            if not facts or facts.node != node:
                return False
            if (chunks - 1) * CHUNK_BYTES >= self._most_bytes:
                facts.loss = "oversized"
                self._changed.notify_all()
            return not facts.loss

    def after_push(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _next_outcome(self, waiting: set[str], until: float) -> tuple[str, Parcel | Loss]:
        with self._changed:
            while True:
                online, left = self._refresh(), until - time.monotonic()
                for letter in waiting:
                    facts = self._open[letter]
                    outcome = facts.loss or self._reply_to(letter)
                    if not outcome and (facts.site not in online or left <= 0):
                        self._behind.add(facts.node)
                        outcome = "late" if facts.site in online else "gone"
                    if outcome:
                        waiting.remove(letter)
                        self._close(letter)
                        return facts.site, outcome
                self._changed.wait(min(left, _LOOK_SECONDS))

    def _reply_to(self, letter: str) -> Parcel | Loss | None:
        try:
            parcel = self.link.reply_to(letter)
        except ValueError:
            return "garbled"
        return "oversized" if parcel and len(parcel.body) > self._most_bytes else parcel

    def _close(self, letter: str) -> None:
        del self._open[letter]
        self.link.withdraw(letter)

    def _wake(self, node: int) -> None:
        if hold := self._holds.pop(node, None):
            with suppress(RuntimeError):  # The server has stopped, which `_refresh` reports.
                hold.get_loop().call_soon_threadsafe(hold.set_result, None)

    def _standing_of(self, key: bytes) -> Standing:
        with self._changed:
            self._refresh()
            if key in self._names:
                return "admitted"
            return "revoked" if key in self._revoked else "unknown"

    def _refresh(self) -> set[str]:
        """Follow the roster, and say who is connected, also to `federation status`."""
        if self._server_thread and not self._server_thread.is_alive():
            raise FedflockError("The SuperLink has stopped: repeat the command with --resume.")
        stat = self._folder.roster_file.stat()
        if (stamp := (stat.st_ino, stat.st_mtime_ns)) != self._roster_stamp:
            roster = self._folder.roster()
            names = {key.encode(): name for name, key in roster.sites.items()}
            for _, name in self._names.items() - names.items():
                self._wake(self._nodes[name])
                self.link.unregister(self._nodes.pop(name))
            for key, name in names.items() - self._names.items():
                self._nodes[name] = self.link.register(key)
            self._revoked = {key.encode() for old in roster.revoked.values() for key in old}
            self._names, self._roster_stamp = names, stamp
        nodes = self.link.online()
        online = {name for name, node in self._nodes.items() if node in nodes}
        if online != self._connected:
            write_atomically(self._folder.connected_file, json.dumps(sorted(online)).encode())
            self._connected = online
        return online

    def _configure(self) -> uvicorn.Config:
        folder = self._folder
        read_private_key(folder.key_file, EllipticCurvePrivateKey)  # type: ignore[type-abstract]
        config = uvicorn.Config(
            Gate(self.link.fleet_api(self), self._standing_of),
            ssl_certfile=folder.certificate_file,
            ssl_keyfile=folder.key_file,
            log_config=None,
            log_level=logging.CRITICAL,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=60,
            timeout_graceful_shutdown=1,
        )
        try:
            config.load()
        except ssl.SSLError:
            raise FedflockError(
                f"{folder.certificate_file} is damaged or not that of {folder.key_file.name}: "
                "restore both from a copy."
            ) from None
        assert config.ssl
        config.ssl.minimum_version = ssl.TLSVersion.TLSv1_3
        return config


def _listening(address: Address) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise FedflockError(
            f"The coordinator cannot listen at {address} ({cause}): "
            "free that port, or give --listen an address of this machine."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
