"""Run one model, or an image model and a signal model, on a source until it ends."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, cast

from fedflock.data.recordings import MAX_SECONDS
from fedflock.errors import FedflockError
from fedflock.files import Place
from fedflock.inference.fusion import Rule, fuse, rule_named
from fedflock.inference.live.annotation import CODECS, AnnotatedVideo
from fedflock.inference.live.framing import label_for_ahead
from fedflock.inference.live.inputs import Seeing, sort_models, sort_sources
from fedflock.inference.live.lines import Line, frame_line, in_words, signal_line, verdict
from fedflock.inference.live.looking import Looking
from fedflock.inference.live.readings import is_stream, readings
from fedflock.inference.live.sensing import BesideVideo, Inbox, each_second
from fedflock.inference.live.sight import Sight
from fedflock.inference.live.timeline import ObjectTimeline, Timeline
from fedflock.inference.live.video import Video
from fedflock.inference.model import Model, ObjectModel, check_min_confidence
from fedflock.progress import Progress

if TYPE_CHECKING:
    from fedflock.inference.signals import SignalModel


def watch(
    *runs: Place | Seeing | SignalModel,
    source: Place | int | None = None,
    signals: Place | None = None,
    offset: float = 0.0,
    fusion: str = "confidence",
    faces: bool | None = None,
    finder: str | None = None,
    smooth: float = 0.25,
    thorough: bool = False,
    min_confidence: float | None = None,
    out: Place | None = None,
    timeline: Place | None = None,
    quiet: bool = False,
) -> Generator[Line, None, None]:
    """Yield a dictionary for each frame, or for each second of signals alone.

    Sources are opened on the first step. To stop early, close the generator: that releases the
    camera and finishes the files.

    Args:
        runs: An image model, a signal model, or one of each; or a detector or a segmenter.
            Give run folders, ONNX files or models.
        source: A camera's number, a video file, a stream's URL, or `-` for standard input.
        signals: A recording, a file or pipe of `[TIME,]CHANNEL,VALUE` lines, or `-`.
        offset: Seconds from the first reading to the video's first frame, unless both are live.
        fusion: How two models' answers are joined: `confidence` or `vote`.
        faces: Whether to find faces or show the model whole frames. By default its labels decide.
        finder: `yunet` or `cascade`. By default the model's own, or the best that is at hand.
        smooth: The time constant, in seconds, of the average over frames; 0 for none.
        thorough: Search every frame for faces, and never reuse the model's answer.
        min_confidence: Of a detector's boxes. By default its working threshold.
        out: A new video file for an annotated copy.
        timeline: A new CSV file for the spans of each label.
        quiet: Print nothing on standard error.
    """
    # Lines that scroll by on a terminal are progress enough.
    progress = Progress(quiet=quiet, bars=not sys.stdout.isatty())
    if not abs(offset) <= MAX_SECONDS:
        raise FedflockError(f"--offset is {offset}: give the seconds from the first reading on.")
    looking = Looking(faces, finder, smooth, thorough, min_confidence)
    rule = rule_named(fusion)
    seeing, sensing = sort_models(runs)
    check_min_confidence(seeing, min_confidence)
    video, recording = sort_sources(source, signals, seeing is not None, sensing is not None)
    if out is not None and not seeing:
        raise FedflockError("There is no video to annotate: leave --out off, or add an image run.")
    if out is not None and Path(out).suffix.lower() not in CODECS:
        raise FedflockError(f"--out names a video file, so end it in {', '.join(CODECS)}.")
    sensors = _Sensors(sensing, recording, offset, rule) if sensing else None
    if seeing is None:
        lines = _signal_lines(cast(_Sensors, sensors), progress)
    else:
        sight = looking.sight(seeing, progress)
        lines = _video_lines(video, sight, seeing.labels, sensors, out, progress)
    return _with_timeline(lines, timeline, seeing, progress)


@dataclass(frozen=True)
class _Sensors:
    model: SignalModel
    source: str
    offset_s: float
    rule: Rule

    def open(self, progress: Progress) -> closing[Inbox]:
        return closing(Inbox(readings(self.source, self.model.channels, progress)))


def _video_lines(
    source: str,
    sight: Sight,
    labels: list[str],
    sensors: _Sensors | None,
    out: Place | None,
    progress: Progress,
) -> Generator[Line, None, None]:
    is_fused = sensors is not None and sensors.model.labels == labels
    if sensors and not is_fused:
        progress.say(
            f"The runs' labels differ ({', '.join(labels)} against "
            f"{', '.join(sensors.model.labels)}), so both answers are given and none is fused."
        )
    with ExitStack() as stack:
        if out is not None:
            stack.enter_context(_new_file(out))
        video = stack.enter_context(closing(Video(source, progress)))
        if out is not None:
            copy = AnnotatedVideo(Path(out), video.rate, keeps_time=video.is_live)
            stack.callback(copy.close)
        if sensors:
            inbox = stack.enter_context(sensors.open(progress))
            is_live = video.is_live and is_stream(sensors.source)
            sense = BesideVideo(sensors.model, inbox, sensors.offset_s, is_live=is_live)
        advance = stack.enter_context(progress.task("Watching", video.length))
        for frame in video:
            advance(1)
            sighting = sight(frame)
            line = frame_line(frame, sighting, labels)
            if sensors:
                sensed = sense(frame.time_s)
                line["signals"] = verdict(sensed, "no signal")
                if is_fused:
                    fused = fuse([sighting.answer, sensed], sensors.rule, labels)
                    line["fused"] = verdict(fused, "no face or signal")
            if out is not None:
                copy.add(frame, sighting, line, labels)
            yield line


def _signal_lines(sensors: _Sensors, progress: Progress) -> Generator[Line, None, None]:
    with sensors.open(progress) as inbox:
        for time_s, answer in each_second(sensors.model, inbox):
            yield signal_line(time_s, answer)


def _with_timeline(
    lines: Generator[Line, None, None],
    place: Place | None,
    model: Seeing | None,
    progress: Progress,
) -> Generator[Line, None, None]:
    with ExitStack() as stack:
        file = None if place is None else stack.enter_context(_new_file(place))
        ahead = label_for_ahead(model.labels) if isinstance(model, Model) else None
        timeline = ObjectTimeline(file) if isinstance(model, ObjectModel) else Timeline(ahead, file)
        try:
            for line in stack.enter_context(closing(lines)):
                if isinstance(timeline, ObjectTimeline):
                    timeline.add(line["time_s"], {entry["label"] for entry in line["objects"]})
                else:
                    timeline.add(line["time_s"], in_words(line.get("fused", line)))
                yield line
        finally:
            timeline.close()
            for text in timeline.summary():
                progress.say(text)


@contextmanager
def _new_file(place: Place) -> Iterator[TextIO]:
    """Claim a name that no file has, and give it up again if nothing is written there."""
    path = Path(place)
    try:
        file = path.open("x", encoding="utf-8", newline="")
    except FileExistsError:
        raise FedflockError(f"{path} already exists: choose another name, or remove it.") from None
    try:
        with file:
            yield file
    finally:
        if path.is_file() and not path.stat().st_size:
            path.unlink()
