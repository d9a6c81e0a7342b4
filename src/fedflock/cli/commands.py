"""The commands. Results go to standard output; progress and messages to standard error."""

import csv
import io
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
import typer.core

import fedflock
from fedflock.cli import comparing, devices, federating, options
from fedflock.spreadsheets import path_cell, text_cell

# Rich would double the time of `--help`, and Typer escapes even plain help for it.
typer.core.HAS_RICH = False

app = typer.Typer(
    no_args_is_help=True,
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
    """Self-tuning federated recognition.

    \b
      fedflock train faces --out run
      fedflock predict run photo.jpg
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
    quiet: options.Quiet = False,
) -> None:
    """Show the labels, people, sites and skipped files."""
    from fedflock.progress import printable

    print(printable(str(fedflock.inspect(data, layout=layout, set=set or (), quiet=quiet))))


@app.command()
def train(
    data: options.Data,
    out: options.Out,
    recipe: options.Recipe = None,
    set: options.Set = None,
    sites: options.Sites = None,
    seed: options.Seed = None,
    search: options.Search = None,
    trials: options.Trials = None,
    budget: options.Budget = None,
    split: options.Split = None,
    folds: options.Folds = None,
    layout: options.Layout = None,
    init: options.Init = None,
    device: options.Device = None,
    resume: options.Resume = False,
    quiet: options.Quiet = False,
) -> None:
    """Split, search, train, test, report and export."""
    arguments: dict[str, Any] = locals() | {"set": set or ()}
    fedflock.train(**arguments)


@app.command()
def predict(
    run: options.Run,
    paths: Annotated[
        list[str], typer.Argument(help="Images, recordings or tables, or folders of them.")
    ],
    quiet: options.Quiet = False,
) -> None:
    """Label images, windows of signals or rows of tables, as CSV."""
    from fedflock.inference.prediction import predictions
    from fedflock.progress import Progress

    if isinstance(sys.stdout, io.TextIOWrapper):  # File names go out as the bytes they are.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    table = csv.writer(sys.stdout, lineterminator="\n")
    # Rows that scroll by on a terminal are progress enough.
    progress = Progress(quiet=quiet, bars=not sys.stdout.isatty())
    for number, row in enumerate(predictions(run, paths, progress)):
        if number == 0:
            table.writerow(row._fields)
        place, answer = row[1:-2], [text_cell(row.label), f"{row.confidence:.4f}"]
        table.writerow([path_cell(row.path), *place, *answer])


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
    scores = fedflock.evaluate(
        tuple(runs), data, layout=layout, set=set or (), fusion=fusion, quiet=quiet
    )
    print(scores.model_dump_json(indent=1))


app.add_typer(devices.app)
app.add_typer(comparing.app)
app.add_typer(federating.app)
