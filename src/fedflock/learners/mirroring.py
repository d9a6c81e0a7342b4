"""What a mirror does to labels."""

import re
from collections.abc import Sequence

from fedflock.data.names import is_common_label
from fedflock.errors import FedflockError
from fedflock.records import Auto

_SIDE = re.compile("left|right")
_OPPOSITE = {"left": "right", "right": "left"}


def mirrored_labels(labels: Sequence[str], setting: bool | Auto) -> tuple[int, ...] | None:
    """Each label's place once mirrored, or None where images must not be.

    Left to itself it mirrors only expressions and poses: a mirrored digit is not that digit.
    """
    if setting is False or (setting == "auto" and not all(map(is_common_label, labels))):
        return None
    opposites = [_SIDE.sub(lambda side: _OPPOSITE[side[0]], label) for label in labels]
    if missing := sorted(set(opposites) - set(labels)):
        if setting == "auto":
            return None
        raise FedflockError(
            f"Mirroring needs a label {missing[0]!r}, which the data lacks: set mirror to false."
        )
    return tuple(labels.index(label) for label in opposites)


def may_mirror_scenes(labels: Sequence[str], setting: bool | Auto) -> bool:
    """Left to itself, unless a label names a side, or is a letter or a number."""
    if setting != "auto":
        return setting
    return not any(_SIDE.search(label) or len(label) == 1 or label.isdigit() for label in labels)
