"""The `compare` command."""

from typing import Annotated, Any

import typer

import fedflock
from fedflock.cli import options

app = typer.Typer()

Methods = Annotated[
    str | None,
    typer.Option(help="Searches, such as dbo-fla,dbo,fla. Default: train's.", metavar="A,B,C"),
]
Seeds = Annotated[int | None, typer.Option(help="How many seeds. Default: 5.", metavar="N")]


@app.command()
def compare(
    data: options.Data,
    out: options.Out,
    methods: Methods = None,
    seeds: Seeds = None,
    recipe: options.Recipe = None,
    set: options.Set = None,
    sites: options.Sites = None,
    trials: options.Trials = None,
    budget: options.Budget = None,
    split: options.Split = None,
    folds: options.Folds = None,
    layout: options.Layout = None,
    device: options.Device = None,
    resume: options.Resume = False,
    quiet: options.Quiet = False,
) -> None:
    """Test searches against baselines, over several seeds.

    The baselines are random search, untuned FedAvg, pooled data and each site alone.
    """
    arguments: dict[str, Any] = locals() | {"set": set or ()}
    fedflock.compare(**arguments)
