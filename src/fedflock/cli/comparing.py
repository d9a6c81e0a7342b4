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
@options.with_run_options("seed", "search", "init")
def compare(
    data: options.Data, out: options.Out, methods: Methods = None, seeds: Seeds = None, **run: Any
) -> None:
    """Test searches against baselines, over several seeds.

    The baselines are random search, untuned FedAvg, pooled data and each site alone.
    """
    fedflock.compare(data, out, methods=methods, seeds=seeds, **options.given(run))
