"""What the JSON formats share: checked parsing, and the fields that place an image."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from fedflock.data.catalogue import Catalogue, Part, Sample, Skipped
from fedflock.data.listing import File
from fedflock.data.manifest import ALIASES
from fedflock.data.names import fold, part_named
from fedflock.data.scene_options import SceneOptions
from fedflock.data.scenes.boxes import Sheet, from_pixels
from fedflock.data.scenes.tree import BadFile, Tree, part_on, read_content, stem
from fedflock.data.tables import column_name
from fedflock.errors import FedflockError

T = TypeVar("T")

_SPELLINGS = {
    role: (role, *(alias for alias in ALIASES if ALIASES[alias] == role))
    for role in ("subject", "site")
}


def files_with(tree: Tree, *keys: str, ending: str = "") -> list[File]:
    """The JSON files that mention every key. Those named after one image describe only it."""
    found = []
    for file in tree.files("json"):
        if file.name.endswith(ending) and not tree.image_of(file):
            with suppress(BadFile):
                content = read_content(file).replace(b"\0", b"")
                if all(f'"{key}"'.encode() in content for key in keys):
                    found.append(file)
    return found


def load(file: File, shape: type[T], title: str) -> T:
    try:
        return TypeAdapter(shape).validate_python(json.loads(read_content(file)))
    except ValidationError as error:
        problem = error.errors()[0]
        place = "/".join(map(str, problem["loc"])) or "the whole"
        cause = f"is not {title} ({place}: {problem['msg'].lower()})"
    except (BadFile, ValueError, RecursionError) as error:
        cause = f"is not valid JSON ({error})"
    raise FedflockError(f"{file.path} {cause}: mend it or export it again.")


def plain_text(value: object) -> str:
    """Data frames write the id 7 as 7.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def part_of(file: File) -> Part | None:
    return part_on((*file.folders, *re.split(r"[-_. ]", stem(file.name))))


def placed_sample(
    image: File, entry: Mapping[str, Any], part: Part | None, options: SceneOptions
) -> Sample:
    cells = {
        column_name(key): fold(plain_text(value))
        for key, value in entry.items()
        if isinstance(value, str | int | float)
    }

    def field(role: str, chosen: str) -> str | None:
        names = [column_name(chosen)] if chosen else _SPELLINGS[role]
        return next(filter(None, map(cells.get, names)), None)

    subject, site = field("subject", options.subject_field), field("site", options.site_field)
    return Sample(image.path, "", subject, site, part_named(cells.get("split", "")) or part)


def catalogue_of(
    tree: Tree, reading: str, sheets: list[Sheet], skipped: list[Skipped], options: SceneOptions
) -> Catalogue:
    """Name the images that no file lists, and leave out those without a field that was named."""
    listed = {sheet.image for sheet in sheets}
    unlisted = (image for image in tree.images if image not in listed)
    skipped += (Skipped(image.relative, "in no JSON file") for image in unlisted)
    notes = []
    for role, name in (("subject", options.subject_field), ("site", options.site_field)):
        kept = [sheet for sheet in sheets if not name or getattr(sheet.sample, role)]
        if sheets and not kept:
            raise FedflockError(f"No image has a field {name!r}: check data.{role}_field.")
        if len(kept) < len(sheets):
            notes.append(f"Images with no {name} are left out: {len(sheets) - len(kept):,}.")
        sheets = kept
    return from_pixels(tree, reading, sheets, skipped, notes)
