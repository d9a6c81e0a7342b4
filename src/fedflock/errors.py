"""The one exception that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class FedflockError(Exception):
    """A problem that the user can fix. The message is one sentence saying what to do."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> FedflockError:
    """Build the error for a mistyped name, offering the nearest ones or else all of them."""
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=3)
    hint = f"did you mean {' or '.join(nearest)}?" if nearest else f"use {', '.join(choices)}."
    return FedflockError(f"There is no {kind} called {name!r}: {hint}")
