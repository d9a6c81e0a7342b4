"""The main job across real sites. It needs the extra `flower`."""

from importlib.metadata import PackageNotFoundError, version

from fedflock.errors import FedflockError

try:
    version("flwr"), version("dp-accounting")
except PackageNotFoundError:
    raise FedflockError(
        "Real federations need Flower: install it with pip install 'fedflock[flower]'."
    ) from None

from fedflock.federation.parties.management import admit, init, make_key, revoke, status
from fedflock.runs.networked.commands import join, serve

__all__ = ["admit", "init", "join", "make_key", "revoke", "serve", "status"]
