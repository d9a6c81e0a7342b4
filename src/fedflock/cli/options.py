"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def _option(help: str, metavar: str) -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


Data = Annotated[Path, Argument(help="A folder of labelled images or signals, or a CSV file.")]
Run = Annotated[Path, Argument(help="A run folder, or its model.onnx.")]
Out = Annotated[Path, _option("The folder to make.", "FOLDER")]
Recipe = Annotated[str | None, _option("fed-hoer, exam-pose, multi-emo, or a file.", "NAME|FILE")]
Set = Annotated[list[str] | None, _option("Any setting; may be repeated.", "KEY=VALUE")]
Sites = Annotated[int | None, _option("Sites to simulate. Default: the data's own, or 3.", "N")]
Seed = Annotated[int | None, _option("Fixes splits, search and training. Default: 0.", "N")]
Search = Annotated[str | None, _option("Such as dbo-fla, psoga or tpe.", "NAME|none")]
Trials = Annotated[int | None, _option("How many settings the search tries.", "N")]
Budget = Annotated[float | None, _option("Plan to finish within this time.", "SECONDS")]
Split = Annotated[str | None, _option("What is held out for testing.", "subject|site|sample")]
Folds = Annotated[int | None, _option("Nested test folds; 1 for a single test split.", "K")]
Layout = Annotated[str | None, _option('Such as "{site}/{label}/{subject}_*.jpg".', "TEMPLATE")]
Init = Annotated[Path | None, _option("Start from an earlier run's model.", "RUN")]
Device = Annotated[str | None, _option("Where networks train.", "auto|cpu|cuda")]
Resume = Annotated[bool, Option("--resume", help="Continue what is in --out.")]
Quiet = Annotated[bool, Option("--quiet", help="Print no progress or messages.")]
