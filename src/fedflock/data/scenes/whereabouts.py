"""Each scene's part, site and subject: from its folders, lists, a manifest or a template."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from fedflock.data.catalogue import Catalogue, Part, Sample, Skipped
from fedflock.data.listing import File, Listing, extension, is_image_name
from fedflock.data.manifest import ALIASES, name_in, part_in
from fedflock.data.names import fold, part_named
from fedflock.data.scenes.class_names import read_yaml
from fedflock.data.scenes.tree import Route, Tree, part_on, read_whole_text, route, stem
from fedflock.data.tables import TABLE_EXTENSIONS, MissingColumns, Table, open_table
from fedflock.data.template import read_template
from fedflock.errors import FedflockError

_FIELDS = ("subject", "site", "part")
_PERSON = re.compile(r"(p|pp|sub|subj|subject|person|participant|patient|resident)[-_ ]?\d+")
_LISTS_BY_PRECEDENCE: dict[str, Part] = {
    "trainval": "train",
    "val": "val",
    "train": "train",
    "test": "test",
}


def locate(catalogue: Catalogue, tree: Tree, layout: str | None) -> Catalogue:
    """A template says all there is to say. Otherwise a manifest counts most, and folders least."""
    files = {image.path: image for image in tree.images}
    skipped, notes = list(catalogue.skipped), list(catalogue.notes)
    parts, excluded = _listed_parts(tree, catalogue.task, skipped)
    samples, images = [], []
    for sample in catalogue.samples:
        if (image := files[sample.path]) in excluded:
            skipped.append(Skipped(image.relative, "in none of the parts that the YAML file names"))
        else:
            part = sample.part or parts.get(image) or part_on(image.folders)
            samples.append(replace(sample, part=part))
            images.append(image)
    if layout is not None and samples:
        matched = read_template(Listing(tree.root, images), layout, labelled=False)
        given = {sample.path: sample for sample in matched.samples}
        samples = [_overlay(each, given[each.path]) for each in samples if each.path in given]
        skipped, notes = skipped + matched.skipped, notes + matched.notes
    else:
        if table := find_manifest(tree):
            given = dict(_read_manifest(table, tree, skipped))
            samples = [_overlay(each, given.get(each.path, each)) for each in samples]
        samples = _owners_from_folders(samples, images)
    return replace(catalogue, samples=samples, skipped=skipped, notes=notes)


def open_scene_manifest(path: Path) -> Table | None:
    """A CSV file of paths with a subject, a site or a split, and no label."""
    with suppress(MissingColumns):
        table = open_table(path, ("path",), ALIASES)
        if {"subject", "site", "split"} & {*table.columns} and "label" not in table.columns:
            return table
    return None


def find_manifest(tree: Tree) -> Table | None:
    paths = [Path(file.path) for file in tree.files(*TABLE_EXTENSIONS) if not file.folders]
    tables = list(filter(None, map(open_scene_manifest, paths)))
    if len(tables) > 1:
        names = " and ".join(table.path.name for table in tables)
        raise FedflockError(f"{names} both place the images: give the one that you mean.")
    return tables[0] if tables else None


def _overlay(sample: Sample, given: Sample) -> Sample:
    known: dict[str, Any] = {name: getattr(given, name) for name in _FIELDS}
    return replace(sample, **{name: value for name, value in known.items() if value})


def _read_manifest(
    table: Table, tree: Tree, skipped: list[Skipped]
) -> Iterator[tuple[str, Sample]]:
    seen: dict[File, Sample] = {}
    for row in table.whole_rows():
        if not (image := tree.find(row.cells["path"])):
            skipped.append(Skipped(table.where(row.line), "no single image of that name"))
            continue
        subject, site = (name_in(row, column) or None for column in ("subject", "site"))
        sample = Sample(image.path, "", subject, site, part_in(table, row))
        if seen.setdefault(image, sample) != sample:
            raise FedflockError(
                f"{table.where(row.line)} contradicts an earlier row on {image.relative}: keep one."
            )
        yield image.path, sample


def _owners_from_folders(samples: list[Sample], images: list[File]) -> list[Sample]:
    """The outermost folders that differ are sites, and those named like `p01` are people."""
    routes = {
        folders: tuple(name for name in route(folders) if not part_named(name))
        for folders in {image.folders for image in images}
    }
    pairs = list(zip(samples, (routes[image.folders] for image in images), strict=True))
    training = {own for sample, own in pairs if sample.part in (None, "train")}
    owners: dict[str, int] = {}
    for depth in range(min(map(len, training), default=0)):
        names = {own[depth] for own in routes.values() if depth < len(own)}
        role = "subject" if all(map(_PERSON.fullmatch, names)) else "site"
        if role == "site":  # Or the training folder and the test folder would pass for two.
            names = {own[depth] for own in training}
        if len(names) > 1 and not any(getattr(sample, role) for sample in samples):
            owners.setdefault(role, depth)
    if not owners:
        return samples
    placed = []
    for sample, own in pairs:
        found: dict[str, Any] = {role: own[at] for role, at in owners.items() if at < len(own)}
        placed.append(replace(sample, **found))
    return placed


class _Parts(NamedTuple):
    given: dict[File, Part]
    excluded: set[File]
    """Images beside a YAML file that names others for their part, such as a model's own output."""


def _listed_parts(tree: Tree, task: str, skipped: list[Skipped]) -> _Parts:
    """From `train.txt` and the like, and from the folders or lists that a YAML file names."""
    listed = cache(lambda file: list(_read_list(file, tree, skipped)))
    members: defaultdict[str, set[File]] = defaultdict(set)
    for file in _part_lists(tree, task):
        members[_list_name(file)].update(listed(file))
    excluded: set[File] = set()
    for file in tree.files("yaml", "yml"):
        home, depth = file.folders, len(file.folders)
        below = [image for image in tree.images if image.folders[:depth] == home]
        folders = {image.folders for image in below}
        named: defaultdict[Part, set[File]] = defaultdict(set)
        for part, entry in _yaml_entries(file):
            reached = {each for each in folders if _is_at(each, entry, home)}
            inside = [image for image in below if image.folders in reached]
            named[part].update(inside)
            members[part].update(image for image in inside if not part_on(image.folders))
            for text in tree.files("txt") if extension(entry[-1]) == "txt" else ():
                if _is_at((*text.folders, text.name), entry, home):
                    named[part].update(listed(text))
                    members[part].update(listed(text))
        rest = set(below).difference(*named.values(), *members.values())
        excluded.update(image for image in rest if named[part_on(image.folders) or "train"])
    given = {image: part for name, part in _LISTS_BY_PRECEDENCE.items() for image in members[name]}
    return _Parts(given, excluded)


def _list_name(file: File) -> str:
    name = "".join(route((stem(file.name),)))
    return name if name in _LISTS_BY_PRECEDENCE else ""


def _part_lists(tree: Tree, task: str) -> list[File]:
    """VOC keeps lists for each of its tasks under ImageSets."""
    files = [f for f in tree.files("txt") if not f.name[0].isdigit() and _list_name(f)]
    files = [file for file in files if not tree.image_of(file)]
    own = "segmentation" if task == "masks" else "main"
    return [file for file in files if own in map(fold, file.folders[-1:])] or files


def _yaml_entries(file: File) -> Iterator[tuple[Part, Route]]:
    for key, entries in read_yaml(file).items():
        for entry in entries if isinstance(entries, list) else [entries]:
            steps = re.split(r"[/\\]", entry) if isinstance(entry, str) else []
            if (part := part_named(key)) and (steps := [s for s in steps if s.strip(".")]):
                yield part, tuple(steps)


def _is_at(steps: Route, entry: Route, home: Route) -> bool:
    """Whether a YAML file's entry, which may start on another machine, leads to `steps`."""
    inside, entry = tuple(map(fold, steps[len(home) :])), tuple(map(fold, entry))
    if steps[: len(home)] != home or not inside:
        return False
    return inside[: len(entry)] == entry or entry[-len(inside) :] == inside


def _read_list(file: File, tree: Tree, skipped: list[Skipped]) -> Iterator[File]:
    for number, line in enumerate(read_whole_text(file).splitlines(), start=1):
        if not (name := line.strip().strip('"')):
            continue
        first = name.split()[0]  # Some lists give the mask after the image.
        if image := tree.find(first if is_image_name(first) else name, file.folders):
            yield image
        else:
            skipped.append(Skipped(f"{file.relative} line {number}", f"no single image is {name}"))
