"""The commands for a small device: `watch` and `quantise`."""

import json
import os
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fedflock
from fedflock.cli import options

app = typer.Typer()


@app.command()
def watch(
    runs: Annotated[
        list[str],
        Argument(
            help="A run on images, objects, masks or signals; or on images and signals.",
            metavar="RUN [RUN]",
        ),
    ],
    source: Annotated[
        str | None,
        Option(
            help="A camera's number, a video file, a stream's URL, or - for a pipe.",
            metavar="N|FILE|URL",
            envvar="FEDFLOCK_SOURCE",
        ),
    ] = None,
    signals: Annotated[
        str | None,
        Option(help="A recording, or lines of TIME,CHANNEL,VALUE; - for a pipe.", metavar="PATH"),
    ] = None,
    offset: Annotated[
        float, Option(help="From the first reading to the first frame.", metavar="SECONDS")
    ] = 0.0,
    fusion: Annotated[
        str, Option(help="How two runs' answers are joined.", metavar="confidence|vote")
    ] = "confidence",
    faces: Annotated[
        bool | None, Option(help="Label faces, or whole frames. Default: as the labels suggest.")
    ] = None,
    finder: Annotated[
        str | None, Option(help="Default: the model's, or the best here.", metavar="yunet|cascade")
    ] = None,
    smooth: Annotated[
        float, Option(help="Average answers over this time; 0 for none.", metavar="SECONDS")
    ] = 0.25,
    thorough: Annotated[
        bool, Option("--thorough", help="Search and label every frame afresh.")
    ] = False,
    min_confidence: Annotated[
        float | None, Option(help="Of boxes. Default: the detector's threshold.", metavar="0..1")
    ] = None,
    out: Annotated[Path | None, Option(help="Write an annotated video.", metavar="FILE")] = None,
    timeline: Annotated[
        Path | None, Option(help="Write the spans of each label as CSV.", metavar="FILE")
    ] = None,
    quiet: options.Quiet = False,
) -> None:
    """Label a camera, a video or signals, as JSON lines.

    \b
      fedflock watch run --source 0
      fedflock watch run --source exam.mp4 --out marked.mp4 --timeline spans.csv
      bridge | fedflock watch face-run wrist-run --source 0 --signals -
    """
    arguments = options.given(locals())
    lines = fedflock.watch(*arguments.pop("runs"), **arguments)
    # Being told to stop is how watching a camera usually ends.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(lines):
        for line in lines:
            if not _send(json.dumps(line)):
                break


def _send(text: str) -> bool:
    """Print a line at once, and tell whether anyone is still reading."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # Python would try to flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return False
    return True


@app.command()
def quantise(
    run: options.Run,
    data: options.Data,
    out: Annotated[
        Path | None, Option(help="Default: model.int8.onnx, beside the model.", metavar="FILE")
    ] = None,
    tolerance: Annotated[
        float, Option(help="The accuracy, mAP or IoU that may be lost.", metavar="POINTS")
    ] = 1.0,
    layout: options.Layout = None,
    set: options.Set = None,
    quiet: options.Quiet = False,
) -> None:
    """Make an int8 model, if it is as accurate and quicker."""
    print(fedflock.quantise(**options.given(locals())).model_dump_json(indent=1))
