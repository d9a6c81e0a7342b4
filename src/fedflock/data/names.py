"""One spelling for the names that users give to labels, people, sites and parts."""

import re
import unicodedata
from functools import lru_cache

from fedflock.data.catalogue import Part

CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff]")
"""What no name in a table or an annotation may hold."""

_PARTS: dict[str, Part] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validate": "val",
    "validation": "val",
    "dev": "val",
    "publictest": "val",
    "test": "test",
    "testing": "test",
    "privatetest": "test",
}
_PART_PADDING = re.compile(r"[-_ ]|(?:set|data|images)$")

_COMMON_LABEL = re.compile(
    "angry|anger|contempt|disgust(ed)?|fear(ful)?|afraid|happy|happiness|sad(ness)?|surprised?"
    "|neutral|front|up|down|left|right"
)


@lru_cache(maxsize=2**16)
def fold(name: str) -> str:
    """Drop differences of case, spacing and Unicode form (macOS decomposes accents)."""
    caseless = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(caseless.split())


@lru_cache(maxsize=2**10)
def part_named(name: str) -> Part | None:
    """Read `Training`, `valid` or `test_set` as a part, and any other word as None."""
    return _PARTS.get(_PART_PADDING.sub("", fold(name)))


def is_common_label(name: str) -> bool:
    """Tell whether a name is an expression or a head pose, and so hardly a person or a site."""
    return _COMMON_LABEL.fullmatch(fold(name)) is not None
