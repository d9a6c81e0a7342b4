"""Run one model, or an image model and a signal model, on a source until it ends."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, cast, get_args

from fedflock.data.recordings import MAX_SECONDS
from fedflock.errors import FedflockError, unknown_name
from fedflock.features.faces import FinderName, finder_at_hand
from fedflock.inference.fusion import Rule, fuse, rule_named
from fedflock.inference.live.annotation import CODECS, AnnotatedVideo
from fedflock.inference.live.framing import is_about_faces, label_for_ahead
from fedflock.inference.live.lines import Line, frame_line, in_words, signal_line, verdict
from fedflock.inference.live.readings import is_stream, readings
from fedflock.inference.live.sensing import BesideVideo, Inbox, each_second
from fedflock.inference.live.sight import FaceSight, FrameSight, Sight, see_objects, see_pixels
from fedflock.inference.live.timeline import Timeline
from fedflock.inference.live.video import STANDARD_INPUT, Video, may_hold_secrets
from fedflock.inference.model import (
    Model,
    ObjectModel,
    SceneModel,
    TableModel,
    as_model,
    check_min_confidence,
)
from fedflock.progress import Progress

if TYPE_CHECKING:
    from fedflock.inference.signals import SignalModel

Place = str | os.PathLike[str]
Seeing = Model | SceneModel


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
    _check_options(offset, finder, smooth)
    rule = rule_named(fusion)
    seeing, sensing = _models(runs)
    check_min_confidence(seeing, min_confidence)
    video, recording = _sources(source, signals, seeing is not None, sensing is not None)
    if out is not None and not seeing:
        raise FedflockError("There is no video to annotate: leave --out off, or add an image run.")
    if out is not None and Path(out).suffix.lower() not in CODECS:
        raise FedflockError(f"--out names a video file, so end it in {', '.join(CODECS)}.")
    sensors = _Sensors(sensing, recording, offset, rule) if sensing else None
    ahead = None
    if seeing is None:
        lines = _signal_lines(cast(_Sensors, sensors), progress)
    else:
        if isinstance(seeing, Model):
            chosen, ahead = cast(FinderName | None, finder), label_for_ahead(seeing.labels)
            sight = _label_sight(seeing, faces, chosen, smooth, thorough, progress)
        elif faces or finder:
            raise FedflockError("This run sees whole scenes: leave --faces and --finder off.")
        elif isinstance(seeing, ObjectModel):
            sight = partial(see_objects, seeing, min_confidence)
        else:
            sight = partial(see_pixels, seeing)
        lines = _video_lines(video, sight, seeing.labels, sensors, out, progress)
    return _with_timeline(lines, timeline, ahead, progress)


@dataclass(frozen=True)
class _Sensors:
    model: SignalModel
    source: str
    offset_s: float
    rule: Rule

    def open(self, progress: Progress) -> closing[Inbox]:
        return closing(Inbox(readings(self.source, self.model.channels, progress)))


def _check_options(offset: float, finder: str | None, smooth: float) -> None:
    if not 0 <= smooth < math.inf:
        raise FedflockError(f"--smooth is {smooth}: give 0 or more seconds.")
    if not abs(offset) <= MAX_SECONDS:
        raise FedflockError(f"--offset is {offset}: give the seconds from the first reading on.")
    if finder is not None and finder not in get_args(FinderName):
        raise unknown_name("face finder", finder, get_args(FinderName))


def _models(
    runs: Sequence[Place | Seeing | SignalModel],
) -> tuple[Seeing | None, SignalModel | None]:
    if any(may_hold_secrets(str(run)) for run in runs if isinstance(run, str | os.PathLike)):
        raise FedflockError("A URL is not a run: put --source before it.")
    models = [as_model(run) for run in runs]
    seeing = next((model for model in models if isinstance(model, Seeing)), None)
    sensing = next((model for model in models if not isinstance(model, Seeing | TableModel)), None)
    if not models or len(models) != (seeing is not None) + (sensing is not None):
        given = " and ".join(f"one on {model.card.task}" for model in models) or "none"
        raise FedflockError(
            f"Give a run on images, a run on signals, or one of each, rather than {given}."
        )
    if sensing and isinstance(seeing, SceneModel):
        raise FedflockError("Boxes and masks are not fused with signals: watch each run alone.")
    return seeing, sensing


def _sources(
    source: Place | int | None, signals: Place | None, needs_video: bool, needs_signals: bool
) -> tuple[str, str]:
    """Where the video and the signals come from; empty for the one that no model needs."""
    video, recording = ("" if place is None else str(place) for place in (source, signals))
    if not needs_video and not recording:
        video, recording = "", video
    if needs_video != bool(video):
        raise FedflockError(
            "Say what to watch with --source: a camera's number such as 0, a video file or a URL."
            if needs_video
            else "A signal run watches no video: give only one of --source and --signals."
        )
    if needs_signals != bool(recording):
        raise FedflockError(
            "The signal run needs --signals: a recording, a file of readings, or - for a pipe."
            if needs_signals
            else "No run reads --signals: add a run that was trained on signals."
        )
    if video == recording:
        raise FedflockError("The video and the signals need a source each: use a named pipe.")
    if recording not in ("", STANDARD_INPUT) and not os.path.lexists(recording):
        shown = "a URL" if may_hold_secrets(recording) else recording
        raise FedflockError(f"There are no signals at {shown}: give a file, a folder or -.")
    return video, recording


def _label_sight(
    model: Model,
    faces: bool | None,
    finder: FinderName | None,
    smooth_s: float,
    thorough: bool,
    progress: Progress,
) -> Sight:
    preprocessing = model.card.preprocessing
    if faces is None and not (faces := is_about_faces(model.labels, preprocessing)):
        progress.say("Labelling whole frames. If this model is for faces, add --faces.")
    if not faces:
        return FrameSight(model, smooth_s, thorough=thorough)
    chosen = finder or preprocessing.finder or finder_at_hand()
    if chosen == "cascade" and not finder:
        progress.say(
            "Finding faces with the cascade, which must first see each from the front. "
            "--finder yunet downloads a better finder."
        )
    return FaceSight(model, smooth_s, chosen, thorough=thorough)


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
    lines: Generator[Line, None, None], place: Place | None, ahead: str | None, progress: Progress
) -> Generator[Line, None, None]:
    with ExitStack() as stack:
        timeline = Timeline(ahead, None if place is None else stack.enter_context(_new_file(place)))
        try:
            for line in stack.enter_context(closing(lines)):
                timeline.add(line["time_s"], in_words(line))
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
