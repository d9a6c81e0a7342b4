"""A `Line` on Flower's public API, for a ServerApp and ClientApp that stock Flower runs."""

import threading
import time
from collections.abc import Iterator, Mapping

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from fedflock.federation.remote.parcels import Loss, Parcel

_POLL_SECONDS = 0.1


def to_content(parcel: Parcel) -> RecordDict:
    body = Array(dtype="uint8", shape=(len(parcel.body),), stype="raw", data=bytes(parcel.body))
    return RecordDict(
        {"header": ConfigRecord({"json": parcel.header}), "body": ArrayRecord({"bytes": body})}
    )


def from_content(content: RecordDict) -> Parcel:
    """Raises ValueError if it holds no parcel."""
    header = content.config_records.get("header", ConfigRecord()).get("json")
    body = content.array_records.get("body", ArrayRecord()).get("bytes")
    if not isinstance(header, bytes) or body is None:
        raise ValueError("The message holds no parcel.")
    return Parcel(header, body.data)


class GridLine:
    """Addresses are node ids."""

    def __init__(self, grid: Grid, most_bytes: int) -> None:
        self._grid, self._most_bytes = grid, most_bytes
        self._calling = threading.Lock()

    def ready(self) -> set[str]:
        with self._calling:
            return set(map(str, self._grid.get_node_ids()))

    def exchange(
        self, parcels: Mapping[str, Parcel], seconds: float
    ) -> Iterator[tuple[str, Parcel | Loss]]:
        until = time.monotonic() + seconds
        messages = [
            Message(to_content(parcel), int(address), "query", ttl=seconds)
            for address, parcel in parcels.items()
        ]
        with self._calling:
            ids = dict(zip(parcels, self._grid.push_messages(messages), strict=False))
        yield from ((address, "gone") for address in parcels if not ids.get(address))
        waiting = {letter: address for address, letter in ids.items() if letter}
        # `send_and_receive` would sleep for three seconds between looks.
        while waiting and time.monotonic() < until:
            time.sleep(_POLL_SECONDS)
            with self._calling:
                replies = list(self._grid.pull_messages(list(waiting)))
            for reply in replies:
                if address := waiting.pop(reply.metadata.reply_to_message_id, None):
                    yield address, self._opened(reply)
        yield from ((address, "late") for address in waiting.values())

    def _opened(self, reply: Message) -> Parcel | Loss:
        if reply.has_error():
            return "gone"
        try:
            parcel = from_content(reply.content)
        except ValueError:
            return "garbled"
        return "oversized" if len(parcel.body) > self._most_bytes else parcel
