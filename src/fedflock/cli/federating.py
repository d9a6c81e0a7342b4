"""The commands of a real federation: `federation`, `serve` and `join`."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fedflock
from fedflock.cli import options

app = typer.Typer()
federation = typer.Typer(no_args_is_help=True, help="Make a federation; admit and revoke sites.")
app.add_typer(federation, name="federation")

Coordinator = Annotated[Path, Argument(help="The coordinator's folder.")]
Name = Annotated[str, Argument(help="The site's name.")]
ForJoin = Annotated[str | None, Option(hidden=True)]
"""Taken by `serve` only to say that it belongs to `join`."""


@federation.command()
def init(
    folder: Annotated[Path, Argument(help="The folder to make.")],
    address: Annotated[str, Option(help="Where sites reach serve.", metavar="HOST:PORT")],
    sites: Annotated[str, Option(help="Sites to make keys for.", metavar="A,B,C")] = "",
) -> None:
    """Make certificates, keys and a folder for each party."""
    from fedflock.runs import networked

    networked.init(folder, address=address, sites=sites)
    print(networked.status(folder))
    print(
        f"Move each site's folder in {folder} to that site. Then run\n"
        f"  fedflock serve {folder / 'coordinator'} --out RUN    here, and\n"
        "  fedflock join SITE_FOLDER DATA    at each site.",
        file=sys.stderr,
    )


@federation.command()
def key(
    invitation: Annotated[Path, Argument(help="The coordinator's invitation.toml.")],
    folder: Annotated[Path, Argument(help="The site's folder, to be made.")],
    name: Annotated[str | None, Option(help="The site's name. Default: the folder's.")] = None,
) -> None:
    """At a site: make its folder and its own key."""
    from fedflock.runs import networked

    print(networked.make_key(invitation, folder, name=name))
    print(f"Send {folder / 'site.pub'} to the coordinator, to admit.", file=sys.stderr)


@federation.command()
def admit(
    folder: Coordinator, name: Name, key: Annotated[Path, Argument(help="The site's site.pub.")]
) -> None:
    """Admit a site by a key that it made itself."""
    from fedflock.runs import networked

    print(networked.admit(folder, name, key))
    print("Admitted. Check that the site sees the same fingerprint.", file=sys.stderr)


@federation.command()
def revoke(folder: Coordinator, name: Name) -> None:
    """Shut a site's key out, also during a run."""
    from fedflock.runs import networked

    networked.revoke(folder, name)
    print(networked.status(folder))


@federation.command()
def status(folder: Annotated[Path, Argument(help="The coordinator's or a site's folder.")]) -> None:
    """Show who is admitted and connected, or what a site has sent."""
    from fedflock.progress import printable
    from fedflock.runs import networked

    print(printable(networked.status(folder)))


@app.command()
@options.with_run_options()
def serve(
    folder: Coordinator,
    out: options.Out,
    listen: Annotated[
        str | None, Option(help="Default: the federation's address.", metavar="HOST:PORT")
    ] = None,
    sites: Annotated[
        int | None, Option(help="Start once so many have joined. Default: all.", metavar="N")
    ] = None,
    layout: ForJoin = None,
    device: ForJoin = None,
    **run: Any,
) -> None:
    """Coordinate train's job across real sites."""
    fedflock.serve(
        folder, out, listen=listen, sites=sites, layout=layout, device=device, **options.given(run)
    )


@app.command()
def join(
    folder: Annotated[Path, Argument(help="This site's folder.")],
    data: options.Data,
    out: Annotated[
        Path | None, Option(help="Keep a model here, adapted if that is better.", metavar="FOLDER")
    ] = None,
    layout: options.Layout = None,
    set: Annotated[
        list[str] | None, Option(help="A data or policy setting.", metavar="KEY=VALUE")
    ] = None,
    device: options.Device = None,
    stay: Annotated[bool, Option("--stay", help="Take part in later runs too.")] = False,
    quiet: options.Quiet = False,
) -> None:
    """Take part as a site. No sample leaves it."""
    # Leaving in good order spares the coordinator from waiting for this site.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    fedflock.join(**options.given(locals()))
