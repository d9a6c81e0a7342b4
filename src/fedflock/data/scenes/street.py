"""The Street set (Luo et al. 2019): lists of images, each with its `items` and its devices."""

import math
from typing import Any

from fedflock.data.catalogue import Catalogue, Skipped
from fedflock.data.listing import File
from fedflock.data.scene_options import SceneOptions
from fedflock.data.scenes.boxes import Drawn, Sheet, number
from fedflock.data.scenes.json_files import catalogue_of, files_with, load, part_of, placed_sample
from fedflock.data.scenes.tree import Tree

_FIVE_SITES = "device_2_id"


def holds_street(tree: Tree) -> bool:
    return bool(_files(tree))


def read_street(tree: Tree, options: SceneOptions) -> Catalogue:
    sheets: dict[File, Sheet] = {}
    skipped: list[Skipped] = []
    for file in _files(tree):  # Test comes first, and keeps an image that both list.
        for entry in load(file, list[dict[str, Any]], "a list of Street images"):
            name, items = str(entry.get("image_id")), entry.get("items")
            where = f"{file.relative} image {name}"
            if not (image := tree.find(name, file.folders)):
                skipped.append(Skipped(where, "no single image of that name"))
            elif not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
                skipped.append(Skipped(where, "its items are not a list of boxes"))
            else:
                entry = {"site": entry.get(_FIVE_SITES)} | entry
                sample = placed_sample(image, entry, part_of(file), options)
                sheets.setdefault(image, Sheet(image, sample, [_box(where, i) for i in items]))
    return catalogue_of(tree, "Street boxes", list(sheets.values()), skipped, options)


def _files(tree: Tree) -> list[File]:
    return files_with(tree, "image_id", "items", "class", "bbox", ending="_label.json")


def _box(where: str, item: dict[str, Any]) -> Drawn:
    bbox = item.get("bbox")
    has_four = isinstance(bbox, list) and len(bbox) == 4
    x1, y1, x2, y2 = map(number, item["bbox"]) if has_four else [math.nan] * 4
    return Drawn(where, str(item.get("class") or ""), (x1, y1, x2, y2))
