"""COCO: JSON files that list images, categories and boxes of `x, y, width, height` in pixels."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from fedflock.data.catalogue import Catalogue, Skipped
from fedflock.data.listing import File
from fedflock.data.orientation import Corners
from fedflock.data.scene_options import SceneOptions
from fedflock.data.scenes.boxes import Drawn, Sheet, number, stated_size
from fedflock.data.scenes.json_files import (
    catalogue_of,
    files_with,
    load,
    part_of,
    placed_sample,
    plain_text,
)
from fedflock.data.scenes.tree import Tree, stem
from fedflock.errors import FedflockError

_PRECEDENCE = (None, "val", "train", "test")
"""Which part an image is in when several files list it."""


@dataclass(slots=True)
class _Category:
    id: int | str
    name: str | int


@dataclass(slots=True)
class _Annotation:
    image_id: int | str
    category_id: int | str | None = None
    bbox: list[Any] | None = None
    iscrowd: bool | None = False
    ignore: bool | None = False


@dataclass(slots=True)
class _File:
    images: list[dict[str, Any]]
    annotations: list[_Annotation]
    categories: list[_Category]


def holds_coco(tree: Tree) -> bool:
    return bool(_files(tree))


def read_coco(tree: Tree, options: SceneOptions) -> Catalogue:
    sheets: dict[File, tuple[File, Sheet]] = {}
    skipped: list[Skipped] = []
    for file in _files(tree):
        for sheet in _read_file(tree, file, options, skipped):
            first_file, first = sheets.setdefault(sheet.image, (file, sheet))
            if first is sheet:
                continue
            if sorted(box[1:] for box in first.boxes) != sorted(box[1:] for box in sheet.boxes):
                raise FedflockError(
                    f"{first_file.relative} and {file.relative} give {sheet.image.relative} "
                    "different boxes: list it once, or give the JSON file that you mean."
                )
            part = max(first.sample.part, sheet.sample.part, key=_PRECEDENCE.index)
            sheets[sheet.image] = file, first._replace(sample=replace(first.sample, part=part))
    return catalogue_of(tree, "COCO boxes", [each for _, each in sheets.values()], skipped, options)


def _files(tree: Tree) -> list[File]:
    """COCO's own folder also has captions, keypoints and unlabelled test images."""
    files = files_with(tree, "images", "file_name", "annotations", "categories")
    return [file for file in files if "instances" in file.name] or files


def _read_file(
    tree: Tree, file: File, options: SceneOptions, skipped: list[Skipped]
) -> Iterator[Sheet]:
    content, part = load(file, _File, "COCO JSON"), part_of(file)
    names = {str(category.id): str(category.name) for category in content.categories}
    boxes: defaultdict[str, list[Drawn]] = defaultdict(list)
    for place, each in enumerate(content.annotations, start=1):
        where, label = f"{file.relative} annotation {place}", names.get(str(each.category_id), "")
        ignored = bool(each.iscrowd or each.ignore)
        boxes[str(each.image_id)].append(Drawn(where, label, _corners(each.bbox), ignored))
    seen: dict[str, str] = {}
    for entry in content.images:
        key, name = plain_text(entry.get("id")), str(entry.get("file_name"))
        if seen.setdefault(key, name) != name:
            raise FedflockError(
                f"{file.path} gives {seen[key]} and {name} the same id: give each its own."
            )
        # The file's own name may tell train/1.jpg from val/1.jpg.
        hint = (*file.folders, part or stem(file.name))
        if image := tree.find(name, hint) or tree.find(name, file.folders):
            size = stated_size(entry.get("width"), entry.get("height"))
            yield Sheet(image, placed_sample(image, entry, part, options), boxes[key], size)
        else:
            skipped.append(Skipped(name, f"in {file.relative}, but no single image has that name"))
    skipped += (
        Skipped(box.where, f"no image has the id {key}")
        for key in boxes
        if key not in seen
        for box in boxes[key]
    )


def _corners(bbox: list[Any] | None) -> Corners:
    x, y, width, height = map(number, bbox) if bbox and len(bbox) == 4 else [math.nan] * 4
    return x, y, x + width, y + height
