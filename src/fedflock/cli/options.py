"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Command = Callable[..., None]


def _option(help: str, metavar: str) -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


Data = Annotated[Path, Argument(help="Images with labels, boxes or masks; signals; or a CSV file.")]
Run = Annotated[Path, Argument(help="A run folder, or its model.onnx.")]
Out = Annotated[Path, _option("The folder to make.", "FOLDER")]
Set = Annotated[list[str] | None, _option("Any setting; may be repeated.", "KEY=VALUE")]
Layout = Annotated[str | None, _option('Such as "{site}/{label}/{subject}_*.jpg".', "TEMPLATE")]
Device = Annotated[str | None, _option("Where networks train.", "auto|cpu|cuda")]
Quiet = Annotated[bool, Option("--quiet", help="Print no progress or messages.")]


def _run_options(
    *,
    recipe: Annotated[
        str | None, _option("fed-hoer, exam-pose, multi-emo, fp-sfoa, or a file.", "NAME|FILE")
    ] = None,
    set: Set = None,
    sites: Annotated[
        int | None, _option("Sites to simulate. Default: the data's own, or 3.", "N")
    ] = None,
    seed: Annotated[
        int | None, _option("Fixes splits, search and training. Default: 0.", "N")
    ] = None,
    search: Annotated[str | None, _option("Such as dbo-fla, psoga or tpe.", "NAME|none")] = None,
    trials: Annotated[int | None, _option("How many settings the search tries.", "N")] = None,
    budget: Annotated[float | None, _option("Plan to finish within this time.", "SECONDS")] = None,
    split: Annotated[
        str | None, _option("What is held out for testing.", "subject|site|sample")
    ] = None,
    folds: Annotated[
        int | None, _option("Nested test folds; 1 for a single test split.", "K")
    ] = None,
    layout: Layout = None,
    init: Annotated[Path | None, _option("Start from an earlier run's model.", "RUN")] = None,
    device: Device = None,
    resume: Annotated[bool, Option("--resume", help="Continue what is in --out.")] = False,
    quiet: Quiet = False,
) -> None:
    """Only a signature: the options of every command that trains."""


def with_run_options(*left_out: str) -> Callable[[Command], Command]:
    """Have Typer fill a command's `**run` with those options, but for any that it declares."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        unwanted = {*left_out, *(parameter.name for parameter in own)}
        shared = inspect.signature(_run_options).parameters.values()
        parameters = [*own, *(each for each in shared if each.name not in unwanted)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Without the options that were left off, so that the Python function's defaults hold."""
    return {name: value for name, value in arguments.items() if value is not None}
