"""The commands of a real federation: `federation`, `serve` and `join`."""

import typer

app = typer.Typer()
