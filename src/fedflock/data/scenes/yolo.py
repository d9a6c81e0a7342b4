"""YOLO: a text file for each image, with a line of `class x y width height` for each object."""

import math
import re
from contextlib import suppress

from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.listing import File
from fedflock.data.orientation import Corners
from fedflock.data.scene_options import SceneOptions
from fedflock.data.scenes.boxes import Drawn, Sheet, from_fractions, number, some_of
from fedflock.data.scenes.class_names import ClassNames, Names, is_names_file
from fedflock.data.scenes.tree import BadFile, Tree, glance, read_content, read_text, stem
from fedflock.errors import FedflockError

_STARTS_WITH_A_BOX = re.compile(rb"(?m)^\W*\d[\d.e+]*([ \t,;]+[-+.\d][-+.,\deE]*){4}")
_NOT_LABELS = re.compile(r"(?i)(readme|licen[cs]e|notes).*|.*(train|val|valid|test)\d*\.txt")


def holds_yolo(tree: Tree) -> bool:
    """Text files named as images are, which hold boxes, or nothing but have class names."""
    texts = [file for file in tree.files("txt") if not is_names_file(file)]
    paired = [file for file in texts if tree.image_of(file)]
    contents = []
    for file in glance(paired):
        with suppress(BadFile):
            contents.append(read_content(file).replace(b"\0", b"").strip())
    if filled := list(filter(None, contents)):
        return 2 * sum(bool(_STARTS_WITH_A_BOX.search(text)) for text in filled) >= len(filled)
    return bool(paired) and ("labels" in paired[0].folders or bool(ClassNames(tree)))


def read_yolo(tree: Tree, _: SceneOptions) -> Catalogue:
    names = ClassNames(tree)
    labels, orphans = tree.pair(file for file in tree.files("txt") if not is_names_file(file))
    skipped = [each for each in orphans if not _NOT_LABELS.fullmatch(each.name.rpartition("/")[2])]
    unclaimed = {stem(name.rpartition("/")[2]) for name, _ in skipped}
    annotated_folders = {image.folders for image in labels}
    sheets: list[Sheet] = []
    bare: list[str] = []
    for image in tree.images:
        if file := labels.get(image):
            try:
                boxes = _read_boxes(file, names.near(file.folders))
                sheets.append(Sheet(image, Sample(image.path, ""), boxes))
            except BadFile as error:  # Without it, the image's objects would pass for background.
                skipped.append(Skipped(file.relative, f"{error}; its image is left out"))
        elif stem(image.name) in unclaimed and not tree.find(stem(image.name), image.folders):
            skipped.append(Skipped(image.relative, "shares its label file with another image"))
        elif image.folders in annotated_folders:
            sheets.append(Sheet(image, Sample(image.path, ""), []))
            bare.append(image.relative)
        else:
            skipped.append(Skipped(image.relative, "no label file, like all in its folder"))
    notes = [] if names else ["No classes.txt or data.yaml names the classes, so they are numbers."]
    if bare:
        notes.append(
            f"Images with no label file count as showing no object: {len(bare):,} "
            f"({some_of(bare)}). Remove any that were never annotated."
        )
    return from_fractions(tree, "YOLO boxes", sheets, skipped, notes)


def _read_boxes(file: File, names: Names | None) -> list[Drawn]:
    boxes = []
    for line_number, line in enumerate(read_text(file).splitlines(), start=1):
        cells = line.partition("#")[0].replace(", ", " ").replace(";", " ").split()
        if not cells:
            continue
        where = f"{file.relative} line {line_number}"
        index, *values = map(number, cells[0].split(",") if len(cells) == 1 else cells)
        corners = _corners(values[:4] if names and names.has_keypoints else values)
        if not (corners and index >= 0 and index.is_integer()):
            raise BadFile(f"line {line_number} is not a class number with a box or a polygon")
        if names and index not in names.by_number:
            raise FedflockError(
                f"{file.path} line {line_number} has class {index:.0f}, which "
                f"{names.file.relative} does not name: add it there; the first name is class 0."
            )
        label = names.by_number[int(index)] if names else f"{index:.0f}"
        boxes.append(Drawn(where, label, corners))
    return boxes


def _corners(values: list[float]) -> Corners | None:
    if any(map(math.isnan, values)):
        return None
    if len(values) in (4, 5):  # A fifth is a confidence.
        x, y, width, height = values[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) < 6 or len(values) % 2:
        return None
    xs, ys = values[::2], values[1::2]
    return min(xs), min(ys), max(xs), max(ys)
