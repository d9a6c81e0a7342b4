"""`serve` and `join`. Each imports only its own side, as a site has little memory to spare."""

import time
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from fedflock.errors import FedflockError
from fedflock.federation.parties.address import Address
from fedflock.files import Place
from fedflock.progress import Progress
from fedflock.runs.options import settings_from
from fedflock.settings import Overrides

if TYPE_CHECKING:
    from fedflock.runs.metrics import Metrics


def serve(
    folder: Place,
    out: Place,
    *,
    listen: str | None = None,
    recipe: Place | None = None,
    set: Overrides = (),
    sites: int | None = None,
    seed: int | None = None,
    search: str | None = None,
    trials: int | None = None,
    budget: float | None = None,
    split: str | None = None,
    folds: int | None = None,
    layout: str | None = None,
    init: Place | None = None,
    device: str | None = None,
    resume: bool = False,
    quiet: bool = False,
) -> "Metrics":
    """Coordinate `train`'s job across the sites that join. Returns what `metrics.json` holds.

    Args:
        folder: The coordinator's folder, from `federation init`.
        out: The run folder to make.
        listen: HOST:PORT to listen at, where that is not the federation's address.
        sites: Start as soon as so many have joined. By default, wait for all that are admitted.

    The rest are as for `train`, but `layout` and `device` are each site's to give to `join`.
    """
    started = time.monotonic()
    require_flower()
    from fedflock.federation.flower.superlink import SuperLink
    from fedflock.federation.parties.folders import CoordinatorFolder
    from fedflock.federation.remote.post import Post
    from fedflock.runs.networked.coordinator import Coordinator, dismiss

    for option, value in {"layout": layout, "device": device}.items():
        if value not in (None, "auto", "cpu"):
            raise FedflockError(f"The coordinator holds no data: give --{option} to join instead.")
    # Here, sites are waited for rather than simulated.
    asked = settings_from(locals() | {"sites": None, "layout": None, "device": None})
    home, progress = CoordinatorFolder(Path(folder)), Progress(quiet=quiet)
    roster = home.roster()
    coordinator = Coordinator(asked, Path(out), progress, started, resume)
    if metrics := coordinator.finished():
        return metrics
    invited, address = (
        coordinator.invite(roster.sites, sites),
        Address.parse(listen or roster.address),
    )
    chosen = coordinator.settings.federation
    superlink = SuperLink(home, chosen.reply_megabytes * 2**20)
    with home.held(), superlink.serving(address):
        progress.say(f"Listening at {address}; waiting for {', '.join(invited)}.")
        post = Post(superlink, chosen.deadline)
        greetings = coordinator.gather(post, invited, sites)
        metrics = coordinator.run(post, greetings)
        dismiss(post, greetings)
        return metrics


def join(
    folder: Place,
    data: Place,
    *,
    out: Place | None = None,
    layout: str | None = None,
    set: Overrides = (),
    device: str | None = None,
    stay: bool = False,
    quiet: bool = False,
) -> None:
    """Take part in a federation's run, and return when that is finished.

    Args:
        folder: This site's folder, from `federation init` or `federation key`.
        data: As for `train`. No sample leaves this machine.
        out: A folder in which to keep the model, adapted to this site if that tests better.
        layout: A template such as `{label}/{subject}_*.jpg`.
        set: Settings under `data`, and under `policy` in place of those in `site.toml`.
        device: `auto`, `cpu` or `cuda`.
        stay: Take part in later runs too, and never return.
        quiet: Print nothing on standard error.
    """
    require_flower()
    from fedflock.federation.flower.node import Node
    from fedflock.federation.parties.folders import SiteFolder
    from fedflock.runs.networked import footprint
    from fedflock.runs.networked.joining import open_site

    home, progress = SiteFolder(Path(folder)), Progress(quiet=quiet)
    footprint.keep_heap_small()
    node = Node(home, progress)
    options = {"data.layout": layout, "device": device}
    kept = None if out is None else Path(out)
    with home.held(), open_site(home, Path(data), set, options, kept, progress) as responder:
        node.run(responder.respond, lambda: responder.is_dismissed and not stay)
    progress.say(f"The run is finished. What left this site is listed in {home.audit_file}")


def require_flower() -> None:
    if not all(map(find_spec, ("flwr", "dp_accounting"))):
        raise FedflockError(
            "Real federations need Flower: install it with pip install 'fedflock[flower]'."
        )
