"""The main job across real sites. It needs the extra `flower`, though not to be imported."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedflock.runs.networked.commands import join, require_flower, serve

if TYPE_CHECKING:
    from fedflock.federation.parties.management import admit, init, make_key, revoke, status

__all__ = ["admit", "init", "join", "make_key", "revoke", "serve", "status"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fedflock.runs.networked' has no attribute {name!r}")
    require_flower()
    return getattr(import_module("fedflock.federation.parties.management"), name)
