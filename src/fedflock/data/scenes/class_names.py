"""What the class numbers mean: `classes.txt` and its kin, or the `names` of a YAML file."""

import re
from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

from fedflock.data.listing import File, extension
from fedflock.data.names import fold
from fedflock.data.scenes.tree import Route, Tree, read_whole_text
from fedflock.errors import FedflockError

_NAMES_FILE = re.compile(
    r"(?i).*\.(names|labels)|_classes\.csv|(.*classes|class_?names|labels|label_?map)\.txt"
)
_NUMBERED = re.compile(r"(\d{1,6})\s*[\s:,;=]\s*(\S.*)")
_COLOUR_AND_MORE = re.compile(r"(?m):(\d{1,3}),(\d{1,3}),(\d{1,3}):.*")
# LabelMe lists `__ignore__` first, as class -1.
_NOT_A_CLASS = re.compile(r"|#.*|__ignore__|pixel value,.*")


class Names(NamedTuple):
    file: File
    by_number: dict[int, str]
    has_keypoints: bool = False
    colours: tuple[int, ...] = ()
    """Of CVAT's masks, as 0xRRGGBB."""


class ClassNames:
    """Sites may number their classes differently, so the nearest file above a folder counts."""

    def __init__(self, tree: Tree) -> None:
        self._by_folder: defaultdict[Route, list[Names]] = defaultdict(list)
        for file in tree.others:
            if (names := _read_names(file)) and names.by_number:
                self._by_folder[file.folders].append(names)
        self.near = cache(self._near)

    def __bool__(self) -> bool:
        return bool(self._by_folder)

    def _near(self, folders: Route) -> Names | None:
        above = (folders[:depth] for depth in range(len(folders), -1, -1))
        found = next(filter(None, map(self._by_folder.get, above)), None)
        found = found or [names for each in self._by_folder.values() for names in each]
        for other in found[1:]:
            if other.by_number != found[0].by_number:
                raise FedflockError(
                    f"{found[0].file.path} and {other.file.path} name the classes differently: "
                    "remove the one that is wrong."
                )
        return max(found, key=lambda names: (names.has_keypoints, names.colours), default=None)


def is_names_file(file: File) -> bool:
    return bool(_NAMES_FILE.fullmatch(file.name))


def read_yaml(file: File) -> dict[str, Any]:
    """A data set's description, with every value as text; empty for any other YAML file."""
    text = read_whole_text(file) if extension(file.name) in ("yaml", "yml") else ""
    if not re.search(r"\bnames\W*:", text):
        return {}
    import yaml

    try:
        content = yaml.load(text, yaml.BaseLoader)  # Builds only text, lists and dictionaries.
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())[:200]
        raise FedflockError(f"{file.path} is not valid YAML ({cause}): mend it.") from None
    return content if isinstance(content, dict) else {}


def _read_names(file: File) -> Names | None:
    if is_names_file(file):
        text = read_whole_text(file)
        colours = (
            int(r) << 16 | int(g) << 8 | int(b) for r, g, b in _COLOUR_AND_MORE.findall(text)
        )
        return Names(file, _from_lines(text), colours=tuple(colours)[:256])
    description = read_yaml(file)
    names = description.get("names")
    if not names or isinstance(names, str):  # Text is the name of another file.
        return None
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if not all(str(key).isdecimal() and isinstance(name, str) for key, name in pairs):
        raise FedflockError(f"The names in {file.path} are not a list such as [cat, dog]: mend it.")
    return Names(file, {int(key): fold(name) for key, name in pairs}, "kpt_shape" in description)


def _from_lines(text: str) -> dict[int, str]:
    """A name to a line, counted from 0 unless every line starts with its own number."""
    lines = [fold(_COLOUR_AND_MORE.sub("", line)) for line in text.splitlines()]
    lines = [line for line in lines if not _NOT_A_CLASS.fullmatch(line)]
    matches = filter(None, map(_NUMBERED.fullmatch, lines))
    numbered = {int(match[1]): match[2] for match in matches}
    is_numbered = len(numbered) == len(lines) and min(numbered, default=0) <= 1
    return numbered if is_numbered else dict(enumerate(lines))
