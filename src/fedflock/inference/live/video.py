"""Frames from a file, which is read whole, or from a live source, of which only the newest."""

import itertools
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fedflock.arrays import Pixels
from fedflock.errors import FedflockError
from fedflock.progress import Progress

STANDARD_INPUT = "-"
PATIENCE_S = 10.0
"""A live source that is silent for this long has ended."""

_URL = re.compile(r"([a-z][a-z0-9+]+):/", re.IGNORECASE)
_CAMERA = re.compile(r"(?:/dev/video)?([0-9]{1,4})")
_TEXT = cv2.VideoWriter.fourcc(*"ansi")
_USUAL_RATE = 30.0
_MOST_DAMAGED_IN_A_ROW = 300


class Frame(NamedTuple):
    number: int
    """Counts dropped frames too."""
    time_s: float
    pixels: Pixels
    """RGB"""


def may_hold_secrets(place: str) -> bool:
    """Whether this looks like a URL, even a mistyped one. No part of such text is ever shown."""
    return bool(_URL.search(place) or re.search("[@?]", place)) and not os.path.lexists(place)


def is_playable(path: Path) -> bool:
    return _decoder(str(path.absolute())).grab()


class Video:
    """A camera's number, a file, a URL, or `-`. Iterate once, then close."""

    def __init__(self, source: str, progress: Progress) -> None:
        self._progress = progress
        self._name, self._remedy, self._capture = _open(source)
        # FFmpeg would film a text file, such as one of readings, as it scrolls by.
        if not self._capture.isOpened() or self._capture.get(cv2.CAP_PROP_FOURCC) == _TEXT:
            raise self._unreadable()
        stated = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.length = int(stated) if 0 < stated < 2**31 else None
        is_file = os.path.lexists(source) and Path(source).is_file()
        self.is_live = self.length is None and not is_file
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate <= 1000 else _USUAL_RATE
        self._dropped = 0
        self._newest = _NewestFrame(self._capture) if self.is_live else None

    def __iter__(self) -> Iterator[Frame]:
        count = 0
        for count, (number, time_s, bgr) in enumerate(self._newest or self._every_frame(), 1):
            self._dropped = number + 1 - count
            yield Frame(number, time_s, np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8))
        if not count:
            raise self._unreadable()
        if self.is_live:
            self._progress.say(f"No more frames come from {self._name}.")
        elif self.length and count < 0.95 * self.length - 2:  # Lengths are often estimates.
            self._progress.say(f"Only {count:,} of the {self.length:,} frames could be read.")

    def close(self) -> None:
        if self._newest:
            self._newest.close()
            if self._dropped:
                self._progress.say(f"Frames dropped so as not to lag: {self._dropped:,}.")
        else:
            self._capture.release()

    def _unreadable(self) -> FedflockError:
        return FedflockError(f"No video could be read from {self._name}: {self._remedy}.")

    def _every_frame(self) -> Iterator[tuple[int, float, cv2.typing.MatLike]]:
        number, damaged, time_s = 0, 0, -1 / self.rate
        while damaged < _MOST_DAMAGED_IN_A_ROW:
            is_read, bgr = self._capture.read()
            if is_read:
                stated = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                time_s = stated if stated > max(time_s, 0) else time_s + 1 / self.rate
                yield number, time_s, bgr
                number, damaged = number + 1, 0
            elif number + (damaged := damaged + 1) >= (self.length or 0):
                return


class _NewestFrame:
    """Drains a live source on a thread, so that a slow reader skips frames rather than lags."""

    def __init__(self, capture: cv2.VideoCapture) -> None:
        self._capture = capture
        self._changed = threading.Condition()
        self._frame: tuple[int, float, cv2.typing.MatLike] | None = None
        self._has_ended = False
        self._thread = threading.Thread(target=self._drain, name="video", daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[tuple[int, float, cv2.typing.MatLike]]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._frame or self._has_ended, PATIENCE_S)
                frame, self._frame = self._frame, None
            if frame is None:
                return
            yield frame

    def close(self) -> None:
        self._has_ended = True
        self._thread.join(2)  # A read that hangs cannot be interrupted.

    def _drain(self) -> None:
        try:
            for number in itertools.count():
                is_read, bgr = self._capture.read()
                if not is_read or self._has_ended:
                    return
                if number == 0:
                    started = time.monotonic()
                with self._changed:
                    self._frame = number, time.monotonic() - started, bgr
                    self._changed.notify()
        except cv2.error:  # Some drivers raise when the camera is unplugged.
            return
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify()
            self._capture.release()


def _open(source: str) -> tuple[str, str, cv2.VideoCapture]:
    """The source's name for messages, what to try if it fails, and its capture."""
    # Both libraries would log the URL, password and all.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    os.environ.pop("OPENCV_FFMPEG_DEBUG", None)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    # Cameras have stable names under /dev/v4l, which are links.
    if camera := _CAMERA.fullmatch(source) or _CAMERA.fullmatch(os.path.realpath(source)):
        name, remedy = f"camera {camera[1]}", "check that it is plugged in and not in use"
        capture = cv2.VideoCapture(int(camera[1]))
    elif source == STANDARD_INPUT:
        name, remedy = "standard input", "send a format that streams, such as MJPEG or MPEG-TS"
        capture = _decoder("pipe:0")
    elif url := _URL.match(source):
        name, remedy = f"the {url[1].lower()} stream", "check its address and password"
        capture = _decoder(source)
    else:
        name, remedy = source, "give a video file"
        capture = _decoder(_existing_file(source))
    return name, remedy, capture


def _existing_file(source: str) -> str:
    if not os.path.lexists(source):
        shown = "the source" if may_hold_secrets(source) else repr(source)
        raise FedflockError(
            f"There is no video at {shown}: give a file, a camera's number, or a whole URL."
        )
    if Path(source).is_dir():
        raise FedflockError(f"{source} is a folder: give one video, or use predict for images.")
    return str(Path(source).absolute())  # So that FFmpeg reads no protocol into the name.


def _decoder(place: str) -> cv2.VideoCapture:
    patience_ms = round(1000 * PATIENCE_S)
    options = [
        *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, patience_ms),
        *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, patience_ms),
        *(cv2.CAP_PROP_N_THREADS, 1),  # Each further thread holds a frame back.
    ]
    # As bytes, since OpenCV crashes on text that is not valid Unicode.
    return cv2.VideoCapture(os.fsencode(place), cv2.CAP_FFMPEG, options)  # type: ignore[call-overload]
