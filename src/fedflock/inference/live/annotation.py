"""A copy of the video with the answers drawn on it."""

import os
from pathlib import Path

import cv2

from fedflock.arrays import Pixels
from fedflock.errors import FedflockError
from fedflock.inference.drawing import Colour, draw_mask, draw_objects, write_caption
from fedflock.inference.live.lines import FaceEntry, Line, Verdict
from fedflock.inference.live.sight import Sighting
from fedflock.inference.live.video import Frame, is_playable

CODECS = {".mp4": "mp4v", ".mkv": "mp4v", ".mov": "mp4v", ".avi": "MJPG"}
_FOUND, _HELD, _PLAIN = (80, 220, 110), (255, 190, 40), (255, 255, 255)


class AnnotatedVideo:
    """With `keeps_time`, frames are repeated or left out so that it plays at the speed of life."""

    def __init__(self, path: Path, rate: float, *, keeps_time: bool) -> None:
        # MPEG-4 cannot state a rate with many decimals.
        self._path, self._rate, self._keeps_time = path, max(round(rate, 2), 0.01), keeps_time
        self._writer: cv2.VideoWriter | None = None
        self._written = 0

    def add(self, frame: Frame, sighting: Sighting, line: Line, labels: list[str]) -> None:
        picture = cv2.cvtColor(_drawn(frame.pixels, sighting, line, labels), cv2.COLOR_RGB2BGR)
        if self._writer is None:
            self._size = picture.shape[1], picture.shape[0]
            self._writer = self._open()
        if picture.shape[1::-1] != self._size:  # Streams may change size.
            picture = cv2.resize(picture, self._size)
        due = round(frame.time_s * self._rate) + 1 if self._keeps_time else self._written + 1
        while self._written < due:
            self._writer.write(picture)
            self._written += 1

    def close(self) -> None:
        if self._writer is None:
            return
        self._writer.release()
        # The writer reports no errors, so a full disk shows only in the result.
        if self._written and not is_playable(self._path):
            raise FedflockError(f"{self._path} could not be finished: free some space.")

    def _open(self) -> cv2.VideoWriter:
        codec = cv2.VideoWriter.fourcc(*CODECS[self._path.suffix.lower()])
        name = os.fsencode(self._path.absolute())
        writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, self._rate, self._size)  # type: ignore[call-overload]
        if not writer.isOpened():
            raise FedflockError(f"{self._path} cannot be written: try a name that ends in .avi.")
        return writer


def _drawn(image: Pixels, sighting: Sighting, line: Line, labels: list[str]) -> Pixels:
    if sighting.objects is not None:
        return draw_objects(image, sighting.objects, labels)
    if sighting.places is not None:
        return draw_mask(image, sighting.places, labels)
    picture = image.copy()
    for face in line["faces"]:
        cv2.rectangle(picture, face["box"][:2], face["box"][2:], _colour(face), 2)
    for face in reversed(line["faces"]):
        write_caption(picture, f"{face['id']}: {_caption(face)}", face["box"][:2], _colour(face))
    captions = [] if line["faces"] else [_caption(line)]
    if "signals" in line:
        captions.append(f"signals: {_caption(line['signals'])}")
    if "fused" in line:
        captions.append(f"fused: {_caption(line['fused'])}")
    if captions:
        write_caption(picture, "   ".join(captions), (0, 0), _PLAIN)
    return picture


def _colour(face: FaceEntry) -> Colour:
    return _HELD if face["held"] else _FOUND


def _caption(said: Verdict | FaceEntry) -> str:
    return f"{said['label']} {said['confidence']:.0%}" if said["label"] else str(said.get("status"))
