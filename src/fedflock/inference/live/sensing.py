"""A signal model's answers as readings come, on their own clock or in step with a video."""

from __future__ import annotations

import math
import queue
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fedflock.inference.live.readings import Reading
from fedflock.inference.model import Answer

if TYPE_CHECKING:
    from fedflock.inference.signals import SignalModel

ANSWER_EVERY_S = 1.0
SILENCE_S = 10.0
"""When a stream brings no reading for this long, that is reported."""
_LONGEST_GAP_S = 600
"""Seconds without readings are answered one by one up to this many, and then skipped."""


class Inbox:
    """Reads on a thread, so that nobody need wait for a sensor. It holds a bounded number."""

    def __init__(self, readings: Iterator[Reading]) -> None:
        self._waiting: queue.Queue[tuple[Reading, float] | Exception | None] = queue.Queue(4096)
        self._is_closed = False
        self.has_ended = False
        self.arrived = time.monotonic()
        """When the reading that was last taken came in."""
        threading.Thread(target=self._fill, args=(readings,), name="signals", daemon=True).start()

    def __len__(self) -> int:
        return self._waiting.qsize()

    def take(self, patience_s: float | None = None) -> Reading | None:
        """The next reading, or None at the end or if none comes in time."""
        try:
            taken = None if self.has_ended else self._waiting.get(timeout=patience_s)
        except queue.Empty:
            return None
        if isinstance(taken, Exception):
            raise taken
        if taken is None:
            self.has_ended = True
            return None
        reading, self.arrived = taken
        return reading

    def close(self) -> None:
        self._is_closed = True
        for _ in range(len(self)):  # Frees the thread if it is waiting for room.
            self._waiting.get()

    def _fill(self, readings: Iterator[Reading]) -> None:
        try:
            for reading in readings:
                if self._is_closed:
                    return
                self._waiting.put((reading, time.monotonic()))
        except Exception as error:  # Raised again on the thread that takes it.
            self._waiting.put(error)
        else:
            self._waiting.put(None)


def each_second(model: SignalModel, inbox: Inbox) -> Iterator[tuple[float, Answer | None]]:
    """Times and answers, by the readings' own clock."""
    stream = model.stream()
    due_s, latest_s = ANSWER_EVERY_S, 0.0
    while (reading := inbox.take(SILENCE_S)) or not inbox.has_ended:
        if reading is None:
            silent_s = max(due_s, math.floor(latest_s + time.monotonic() - inbox.arrived))
            yield silent_s, None
            due_s = silent_s + ANSWER_EVERY_S
            continue
        gap_ends_s = due_s + _LONGEST_GAP_S
        while due_s < reading.time_s:
            yield due_s, stream.answer(due_s)
            due_s = due_s + ANSWER_EVERY_S if due_s < gap_ends_s else math.ceil(reading.time_s)
        stream.push(reading.channel, reading.time_s, reading.value)
        latest_s = max(latest_s, reading.time_s)
    if due_s <= latest_s:
        yield due_s, stream.answer(due_s)


class BesideVideo:
    """Answers for frames' times. Two live sources are matched by arrival, and all else by time."""

    def __init__(self, model: SignalModel, inbox: Inbox, offset_s: float, *, is_live: bool) -> None:
        self._stream, self._inbox = model.stream(), inbox
        self._offset_s, self._is_live = offset_s, is_live
        self._ahead: Reading | None = None
        self._latest_s: float | None = None
        self._answered_s = -math.inf
        self._answer: Answer | None = None

    def __call__(self, video_s: float) -> Answer | None:
        time_s = self._catch_up() if self._is_live else self._read_until(video_s + self._offset_s)
        if time_s >= max(self._answered_s + ANSWER_EVERY_S, 0):
            self._answered_s, self._answer = time_s, self._stream.answer(time_s)
        return self._answer

    def _read_until(self, time_s: float) -> float:
        self._ahead = self._ahead or self._inbox.take()
        while self._ahead and self._ahead.time_s <= time_s:
            self._push(self._ahead)
            self._ahead = self._inbox.take()
        return time_s

    def _catch_up(self) -> float:
        """Take all that has come, and tell the present by the readings' clock."""
        for _ in range(len(self._inbox)):
            if reading := self._inbox.take():
                self._push(reading)
        if self._latest_s is None:
            return -math.inf
        return self._latest_s + time.monotonic() - self._inbox.arrived

    def _push(self, reading: Reading) -> None:
        self._stream.push(reading.channel, reading.time_s, reading.value)
        self._latest_s = max(self._latest_s or 0, reading.time_s)
