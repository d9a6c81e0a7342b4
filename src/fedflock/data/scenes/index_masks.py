"""A mask for each image, in a folder such as `masks/` or beside it as `NAME_mask.png`."""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.images import UnreadableImage, decode, read_bytes, read_header
from fedflock.data.listing import File
from fedflock.data.masks import read_mask
from fedflock.data.orientation import Header, Size, same_shape, turns_needed
from fedflock.data.scene_options import SceneOptions
from fedflock.data.scenes.class_names import ClassNames, Names
from fedflock.data.scenes.tree import Tree, glance, names_a_kind
from fedflock.data.strays import are_few
from fedflock.errors import FedflockError
from fedflock.threads import on_all_cores

_WHITE = 255
_GREYS = frozenset(range(64, _WHITE))
"""More likely chosen to be seen than reached by counting classes."""
_VOID_NAMES = re.compile(r"_*(void|ignored?|unlabell?ed)_*")
_LEAST_FLAT = 0.8
"""The share of a mask's pixels that equal their neighbour is above this, and a photo's below."""

_CAMVID_DRIVE = re.compile(r"(?i)(0001tp|0006r0|0016e5|seq05vd)_f?\d+\.\w+")
_CAMVID_CLASSES = (
    *("sky", "building", "pole", "road", "pavement", "tree", "sign", "fence", "car"),
    *("pedestrian", "bicyclist", "void"),
)


class _Scene(NamedTuple):
    image: File
    header: Header
    mask: File
    mask_size: Size
    values: tuple[int, ...]
    digest: bytes


def holds_masks(tree: Tree) -> bool:
    """Class folders may be called `mask` and `no_mask`, so names alone are not enough."""
    files = glance(_masks(tree))
    pairs = [(image, file) for file in files if (image := tree.image_of(file))]
    return 2 * len(pairs) >= len(files) > 0 and any(
        any(map(names_a_kind, {*image.folders} - {*file.folders})) or _is_flat(file)
        for image, file in pairs
    )


def read_masks(tree: Tree, options: SceneOptions) -> Catalogue:
    masks, skipped = tree.pair(_masks(tree))
    skipped += (Skipped(i.relative, "no mask of that name") for i in tree.images if i not in masks)
    names = list(
        filter(None, map(ClassNames(tree).near, sorted({m.folders for m in masks.values()})))
    )
    colours = names[0].colours if names else ()
    examined = list(on_all_cores(partial(_examine, colours), sorted(masks.items())))
    scenes = [each for each in examined if isinstance(each, _Scene)]
    faults = [each for each in examined if isinstance(each, Skipped)]
    is_camvid = bool(scenes) and all(
        _CAMVID_DRIVE.fullmatch(scene.image.name) and scene.values[-1] < len(_CAMVID_CLASSES)
        for scene in scenes
    )
    labels, void, notes = _meanings(_merged(names), scenes, options, is_camvid=is_camvid)

    samples: list[Sample] = []
    misnamed: list[Skipped] = []
    turns = turns_needed([scene.header for scene in scenes], [scene.mask_size for scene in scenes])
    for (image, header, mask, size, values, digest), turn in zip(scenes, turns, strict=True):
        if not same_shape(size, expected := header.size_before(turn)):
            reason = "is {}x{}, and its image {}x{}".format(*size, *expected)
            faults.append(Skipped(mask.relative, reason))
        elif unnamed := set(values) - labels.keys() - void:
            reason = (
                f"has the value {min(unnamed)}, which no class is named for; name the classes "
                f"from 0 up, background included, or set data.void={min(unnamed)}"
            )
            misnamed.append(Skipped(mask.relative, reason))
        else:
            site = image.name.partition("_")[0].lower() if is_camvid else None
            sample = Sample(image.path, "", site=site, mask=mask.path, mask_turn=turn)
            samples.append(replace(sample, mask_colours=colours, shown=values, mask_digest=digest))
    # Names that miss a value are probably all off by one, so few such masks are tolerated.
    faults = misnamed + faults
    if len(faults) > len(samples) or (misnamed and not are_few(len(misnamed), len(samples))):
        raise FedflockError(
            f"{len(faults):,} of the {len(examined):,} masks in {tree.root} cannot be used "
            f"({': '.join(faults[0])})."
        )
    reading = "CamVid masks" if is_camvid else "index masks"
    skipped += faults
    return Catalogue(tree.root, reading, samples, skipped, notes, task="masks", mask_labels=labels)


def _masks(tree: Tree) -> list[File]:
    """VOC's SegmentationObject numbers the objects, not their classes."""
    return [file for file in tree.masks if "SegmentationObject" not in file.folders]


def _is_flat(file: File) -> bool:
    with suppress(UnreadableImage):
        pixels = decode(read_bytes(file.path))
        return bool(np.mean(pixels[:, 1:] == pixels[:, :-1]) > _LEAST_FLAT)
    return False


def _examine(colours: tuple[int, ...], pair: tuple[File, File]) -> _Scene | Skipped:
    image, mask = pair
    header = None
    try:
        header = read_header(image.path)
        pixels = read_mask(mask.path, colours)
    except UnreadableImage as error:
        return Skipped((mask if header else image).relative, str(error))
    values = tuple(np.flatnonzero(Image.fromarray(pixels).histogram()).tolist())
    digest = hashlib.sha256(pixels.data).digest()[:16]
    return _Scene(image, header, mask, (pixels.shape[1], len(pixels)), values, digest)


def _meanings(
    names: dict[int, str], scenes: list[_Scene], options: SceneOptions, *, is_camvid: bool
) -> tuple[dict[int, str], set[int], list[str]]:
    """Each value's label, the values that are void, and what the user should know of that."""
    found = {value for scene in scenes for value in scene.values}
    notes = []
    if is_camvid:
        names = dict(enumerate(_CAMVID_CLASSES)) | names
    if _WHITE in found and found <= {0, _WHITE} and len(names) <= 2 and options.void != _WHITE:
        *first, last = list(names.values()) or ["foreground"]
        names = {0: first[0] if first else "background", _WHITE: last}
        notes.append(f"The masks are black and white, so 255 is {last}, not void.")
    if not names and options.void == "auto" and _WHITE in found and (greys := found & _GREYS):
        raise FedflockError(
            f"The masks hold values such as {max(greys)} and 255, so 255 may be a class or void: "
            "choose with --set data.void=none or --set data.void=255. If the greys are only "
            "smoothed edges, save the masks in pure black and white."
        )
    void = {value for value, name in names.items() if _VOID_NAMES.fullmatch(name)}
    if isinstance(options.void, int):
        void.add(options.void)
    elif options.void == "auto" and _WHITE not in names:
        void.add(_WHITE)
    if not names:
        names = {value: str(value) for value in sorted(found)}
        notes.append("No classes.txt names the masks' values, so the classes are numbers.")
    if found & void:
        notes.append(f"Pixels of value {' or '.join(map(str, sorted(found & void)))} are void.")
    return (
        {value: names[value] for value in sorted(names.keys() - void) if value <= _WHITE},
        void,
        notes,
    )


def _merged(files: list[Names]) -> dict[int, str]:
    """One value means one thing in a data set, as the model's own masks will."""
    merged: dict[int, str] = {}
    for names in files:
        for value, name in names.by_number.items():
            if merged.setdefault(value, name) != name:
                raise FedflockError(
                    f"{names.file.path} calls the value {value} {name}, and another file calls it "
                    f"{merged[value]}: number the classes alike in all masks."
                )
    return merged
