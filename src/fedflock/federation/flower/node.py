"""A warm node: one process that answers letters on Flower's Fleet protocol, and reconnects.

Unlike a SuperNode, it never asks for the run's app bundle, so no code from the server can run.
"""

import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus

import httpx

from fedflock.errors import FedflockError
from fedflock.federation.flower.internals import BROKEN, HEARTBEAT_SECONDS, Fleet
from fedflock.federation.parties.address import Address
from fedflock.federation.parties.folders import SiteFolder
from fedflock.federation.remote.parcels import Parcel
from fedflock.progress import Progress

_LARGEST_LETTER = 2**31
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0


class Node:
    def __init__(self, folder: SiteFolder, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._address, self._key = Address.parse(folder.card().address), folder.signing_key()
        # Only the federation's own authority is trusted, not the system's.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.minimum_version = ssl.TLSVersion.TLSv1_3
        try:
            self._tls.load_verify_locations(cadata=folder.authority_file.read_text())
        except (ssl.SSLError, ValueError):
            raise FedflockError(
                f"The certificate {folder.authority_file} is damaged: copy it again."
            ) from None
        self._is_connected: bool | None = None

    def run(self, respond: Callable[[Parcel], Parcel], is_done: Callable[[], bool]) -> None:
        address = self._address
        fleet = Fleet(str(address), self._tls, self._key, use_proxy=not address.is_loopback)
        owed, pause = None, _FIRST_PAUSE
        with closing(fleet), self._beating(fleet):
            while not is_done():
                try:
                    if not self._is_connected:
                        fleet.activate()
                        self._progress.say(f"Connected to {address}.")
                        self._is_connected = True
                    if not owed and (delivery := fleet.pull(_LARGEST_LETTER)):
                        owed = respond(delivery.parcel), delivery.metadata
                        del delivery
                    if owed:
                        fleet.push(*owed)
                    owed, pause = None, _FIRST_PAUSE
                except httpx.HTTPStatusError as error:
                    if owed and error.response.status_code in (410, 413):
                        self._progress.say("The coordinator no longer wanted a reply.")
                        owed = None
                        continue
                    self._raise_if_refused(error.response)
                    pause = self._lose_connection(pause)
                except BROKEN as error:
                    self._raise_if_untrusted(error)
                    pause = self._lose_connection(pause)

    def _lose_connection(self, pause: float) -> float:
        if self._is_connected is not False:
            self._progress.say(f"Waiting for the coordinator at {self._address}.")
        self._is_connected = False
        time.sleep(pause)
        return min(2 * pause, _LONGEST_PAUSE)

    def _raise_if_refused(self, response: httpx.Response) -> None:
        if response.status_code == HTTPStatus.FORBIDDEN and "revoked" in response.text:
            raise FedflockError(
                "The coordinator has revoked this site's key: "
                "make a new one with `fedflock federation key`, and have it admitted."
            )
        if response.status_code == HTTPStatus.FORBIDDEN:
            raise FedflockError(
                "This site's key is unknown to the coordinator: "
                f"send it {self._folder.public_key_file} for `fedflock federation admit`."
            )
        # Once connected, this status only means that the coordinator has restarted.
        if response.status_code == HTTPStatus.UNAUTHORIZED and not self._is_connected:
            raise FedflockError(
                "The coordinator rejects this site's signed time, as their clocks disagree: "
                "synchronise both."
            )

    def _raise_if_untrusted(self, error: BaseException | None) -> None:
        while error and not isinstance(error, ssl.SSLCertVerificationError):
            error = error.__cause__ or error.__context__
        if isinstance(error, ssl.SSLCertVerificationError):
            raise FedflockError(
                f"The certificate of the server at {self._address} is not this federation's "
                f"({error.verify_message.rstrip('.')}): check the address in "
                f"{self._folder.card_file}, and that the folder comes from this coordinator."
            )

    @contextmanager
    def _beating(self, fleet: Fleet) -> Iterator[None]:
        """On a thread of its own, as an answer may take minutes."""
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(HEARTBEAT_SECONDS / 3):
                if self._is_connected:
                    with suppress(httpx.HTTPError, RuntimeError):  # The latter once closed.
                        fleet.heartbeat()

        threading.Thread(target=beat, name="heartbeat", daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            if self._is_connected:
                with suppress(httpx.HTTPError):
                    fleet.deactivate()
