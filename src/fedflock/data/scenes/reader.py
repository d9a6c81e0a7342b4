"""Work out whether a folder holds annotated scenes, and in which format."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fedflock.data.catalogue import Annotation, Catalogue, Sample, labels_in
from fedflock.data.listing import Listing, extension, list_folder
from fedflock.data.manifest import open_manifest
from fedflock.data.names import fold, is_common_label
from fedflock.data.scene_options import SceneOptions
from fedflock.data.scenes.coco import holds_coco, read_coco
from fedflock.data.scenes.index_masks import holds_masks, read_masks
from fedflock.data.scenes.lending import lend_sites
from fedflock.data.scenes.street import holds_street, read_street
from fedflock.data.scenes.tree import Tree, names_a_kind
from fedflock.data.scenes.voc import holds_voc, read_voc
from fedflock.data.scenes.whereabouts import locate, open_scene_manifest
from fedflock.data.scenes.yolo import holds_yolo, read_yolo
from fedflock.data.tables import TABLE_EXTENSIONS, MissingColumns
from fedflock.errors import FedflockError

_SAME_BOX = 0.02
"""The share of a side by which two formats' corners may differ, as they round differently."""


class _Format(NamedTuple):
    is_in: Callable[[Tree], bool]
    read: Callable[[Tree, SceneOptions], Catalogue]


# Where several agree the first is used, as it can say the most.
_FORMATS = {
    "coco": _Format(holds_coco, read_coco),
    "voc": _Format(holds_voc, read_voc),
    "yolo": _Format(holds_yolo, read_yolo),
    "masks": _Format(holds_masks, read_masks),
}


def read_scenes(listing: Listing, layout: str | None, options: SceneOptions) -> Catalogue | None:
    """None if the images have no annotations."""
    if options.annotations == "none" or not listing.images:
        return None
    tree = Tree(listing)
    if options.annotations != "auto":
        catalogue = _FORMATS[options.annotations].read(tree, options)
    elif holds_street(tree):  # Its YOLO files repeat the boxes, without the sites or the split.
        catalogue = read_street(tree, options)
    elif found := [name for name, each in _FORMATS.items() if each.is_in(tree)]:
        if "masks" in found[1:]:
            raise _two_readings(tree, "boxes or as masks", found[0], "masks")
        catalogue = _joined(tree, {name: _FORMATS[name].read(tree, options) for name in found})
        if layout is None:
            _refuse_labelled_images(tree, catalogue, found[0])
    else:
        return None
    catalogue = lend_sites(locate(catalogue, tree, layout))
    return replace(catalogue, skipped=[*listing.skipped, *catalogue.skipped])


def read_scenes_from(path: Path, layout: str | None, options: SceneOptions) -> Catalogue | None:
    """Read the scenes around a JSON file, a YAML file or a manifest, ignoring others like it."""
    kin = next(
        (k for k in (("json",), ("yaml", "yml"), TABLE_EXTENSIONS) if extension(path.name) in k), ()
    )
    if not kin or (kin == TABLE_EXTENSIONS and not open_scene_manifest(path)):
        return None
    listing = list_folder(path.parent)
    if not listing.images and names_a_kind(path.parent.name):
        listing = list_folder(path.parent.parent)
    others = [f for f in listing.others if f.path == str(path) or extension(f.name) not in kin]
    listing = replace(listing, others=others)
    if kin == ("json",) and options.annotations == "auto" and holds_coco(Tree(listing)):
        options = options.model_copy(update={"annotations": "coco"})
    return read_scenes(listing, layout, options)


def _two_readings(tree: Tree, readings: str, first: str, second: str) -> FedflockError:
    return FedflockError(
        f"{tree.root} can be read as {readings}: choose with --set data.annotations={first} "
        f"or --set data.annotations={second}."
    )


def _joined(tree: Tree, found: dict[str, Catalogue]) -> Catalogue:
    """Sites may each have a format of their own. An image that has several must not differ."""
    if len(found) == 1:
        return next(iter(found.values()))
    names = {image.path: image.relative for image in tree.images}
    chosen: dict[str, tuple[str, Sample]] = {}
    for name, catalogue in found.items():
        for sample in catalogue.samples:
            first, kept = chosen.setdefault(names[sample.path], (name, sample))
            # YOLO cannot mark a box as ignored, so converters keep such boxes or drop them.
            if not (_are_among(kept.boxes, sample.boxes) and _are_among(sample.boxes, kept.boxes)):
                readings = f"{found[first].reading} or as {catalogue.reading}"
                readings += f", which differ on {names[sample.path]}"
                raise _two_readings(tree, readings, first, name)
    skipped = {each.name: each for catalogue in found.values() for each in catalogue.skipped}
    return Catalogue(
        tree.root,
        " and ".join(catalogue.reading for catalogue in found.values()),
        [chosen[name][1] for name in sorted(chosen)],
        [each for name, each in skipped.items() if name not in chosen],
        [note for catalogue in found.values() for note in catalogue.notes],
        task="objects",
    )


def _are_among(boxes: tuple[Annotation, ...], others: tuple[Annotation, ...]) -> bool:
    def match(box: Annotation, other: Annotation) -> bool:
        gaps = (abs(a - b) for a, b in zip(box[1:5], other[1:5], strict=True))
        return box.label == other.label and max(gaps) <= _SAME_BOX

    return all(box.ignored or any(match(box, other) for other in others) for box in boxes)


def _refuse_labelled_images(tree: Tree, catalogue: Catalogue, name: str) -> None:
    """Stop where the images also have one label each, by class folders or by a manifest."""
    classes = {label for sample in catalogue.samples for label in labels_in(catalogue, sample)}
    folders = {fold(folder) for image in tree.images for folder in image.folders[-1:]}
    other = None
    if len(folders) > 1 and all(each in classes or is_common_label(each) for each in folders):
        other = "class folders"
    for file in tree.files(*TABLE_EXTENSIONS):
        with suppress(MissingColumns):
            # A table with corners only repeats the boxes.
            if not file.folders and "xmin" not in open_manifest(Path(file.path)).columns:
                other = f"the manifest {file.name}"
    if other:
        raise _two_readings(tree, f"{catalogue.reading} or as {other}", name, "none")
