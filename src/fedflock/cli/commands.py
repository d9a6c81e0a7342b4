"""The commands. Results go to standard output; progress and messages to standard error."""

import csv
import io
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
import typer.core

import fedflock
from fedflock.cli import comparing, devices, federating, options
from fedflock.cli.options import given
from fedflock.spreadsheets import path_cell, text_cell

# Rich would double the time of `--help`, and Typer escapes even plain help for it.
typer.core.HAS_RICH = False

_CELLS: dict[str, Callable[[Any], str]] = {
    "path": path_cell,
    "mask": path_cell,
    "label": text_cell,
    "confidence": "{:.4f}".format,
    **dict.fromkeys(("x1", "y1", "x2", "y2"), "{:.2f}".format),
}

app = typer.Typer(
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fedflock {version('fedflock')}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Self-tuning federated recognition: labels, boxes and masks.

    \b
      fedflock train faces --out run
      fedflock predict run photo.jpg
      fedflock watch run --source 0
    """


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: demo-run.")] = None,
    quiet: options.Quiet = False,
) -> None:
    """Run the main job on handwritten digits, with no download."""
    fedflock.demo(out, quiet=quiet)


@app.command()
def inspect(
    data: options.Data,
    layout: options.Layout = None,
    set: options.Set = None,
    draw: Annotated[
        Path | None,
        typer.Option(help="Picture a few samples with their boxes or masks.", metavar="FILE"),
    ] = None,
    quiet: options.Quiet = False,
) -> None:
    """Show the labels, people, sites and skipped files."""
    inspection = fedflock.inspect(**given(locals()))
    from fedflock.progress import printable

    print(printable(str(inspection)))


@app.command()
@options.with_run_options()
def train(data: options.Data, out: options.Out, **run: Any) -> None:
    """Split, search, train, test, report and export."""
    fedflock.train(data, out, **given(run))


@app.command()
def predict(
    run: options.Run,
    paths: Annotated[
        list[str], typer.Argument(help="Images, recordings or tables, or folders of them.")
    ],
    min_confidence: Annotated[
        float | None,
        typer.Option(help="Of a detector's boxes. Default: 0.05, the least.", metavar="0..1"),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="For a segmenter's masks. Default: predicted-masks.", metavar="FOLDER"),
    ] = None,
    quiet: options.Quiet = False,
) -> None:
    """Give labels, boxes or masks for files, as CSV."""
    from fedflock.inference.prediction import COLUMNS, predictions
    from fedflock.progress import Progress

    if isinstance(sys.stdout, io.TextIOWrapper):  # File names go out as the bytes they are.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    model, table = fedflock.load(run), csv.writer(sys.stdout, lineterminator="\n")
    # Rows that scroll by on a terminal are progress enough.
    progress = Progress(quiet=quiet, bars=not sys.stdout.isatty())
    rows = predictions(model, paths, progress, min_confidence, out)
    first = list(itertools.islice(rows, 1))  # So that a mistake prints no header.
    table.writerow(COLUMNS[model.card.task])
    for row in itertools.chain(first, rows):
        table.writerow(_CELLS.get(name, str)(value) for name, value in row._asdict().items())


@app.command()
def evaluate(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN [RUN]", help="Two are fused.")],
    data: options.Data,
    layout: options.Layout = None,
    set: options.Set = None,
    fusion: Annotated[
        str, typer.Option(metavar="confidence|vote", help="For two runs.")
    ] = "confidence",
    quiet: options.Quiet = False,
) -> None:
    """Score a model on other labelled data, as JSON."""
    arguments = given(locals())
    scores = fedflock.evaluate(arguments.pop("runs"), **arguments)
    print(scores.model_dump_json(indent=1))


app.add_typer(devices.app)
app.add_typer(comparing.app)
app.add_typer(federating.app)
