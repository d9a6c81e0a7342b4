"""Class folders: `[train|val|test/]<label>/[<subject>/]image`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fedflock.data.catalogue import Catalogue, Part, Sample, Skipped
from fedflock.data.listing import File, Listing
from fedflock.data.names import fold, is_common_label, part_named
from fedflock.data.strays import are_few, can_leave_out
from fedflock.errors import FedflockError

_CONTAINER = re.compile(r"images?|imgs?|photos|pictures|frames|data|data ?set")
_PERSON_OR_SITE = re.compile(
    r"(s|p|pp|sub|subj|subject|person|participant|patient|user|site|clinic|client)[-_ ]?\d+"
)


class NoLabels(FedflockError):
    """The images lie in no folders that could be their labels."""


class _Placed(NamedTuple):
    image: File
    part: Part | None
    folders: tuple[str, ...]
    """From the label's folder down."""


def read_class_folders(
    listing: Listing, subject_in: Callable[[str], str | None] | None = None
) -> Catalogue:
    """Read labels from folders, and subjects from the next folders or `subject_in` file names."""
    wrappers = _count_wrappers(listing.images)
    prefix = "".join(f"{name}/" for name in _deepest(listing.images).folders[:wrappers])
    placed, skipped = _place(listing, wrappers)
    unlabelled = [entry.image for entry in placed if not entry.folders]
    placed = [entry for entry in placed if entry.folders]
    if not placed:
        raise NoLabels(
            f"The images in {listing.root} have no labels: sort them into a folder per label, "
            'add a CSV of path,label, or describe their names as in --layout "{label}_*.jpg".'
        )
    skipped += (Skipped(image.relative, "not in a label's folder") for image in unlabelled)
    notes = [f"The class folders are those inside {prefix}."] if prefix else []

    if subject_in:
        samples = [_sample(entry, subject_in(entry.image.name)) for entry in placed]
        return Catalogue(listing.root, "class folders", samples, skipped, notes)

    prefix += "{split}/" if placed[0].part else ""
    depth = Counter(len(entry.folders) for entry in placed).most_common(1)[0][0]
    regular = [entry for entry in placed if len(entry.folders) == depth]
    strays = [entry for entry in placed if len(entry.folders) != depth]
    if depth > 2:
        raise FedflockError(
            f"{regular[0].image.relative} lies deeper than <label>/<subject>/: give the folder "
            f'that holds the labels, or a template such as --layout "{prefix}{{site}}/{{label}}'
            '/{subject}/*".'
        )
    samples = [_sample(entry, fold(entry.folders[1]) if depth == 2 else None) for entry in regular]
    if strays and not can_leave_out([_sample(entry, None) for entry in strays], samples):
        raise FedflockError(
            f"{regular[0].image.relative} and {strays[0].image.relative} lie at different depths: "
            "put every image in <label>/<subject>/, or ignore subjects with "
            f'--layout "{prefix}{{label}}/**/*".'
        )
    expected = "<label>/<subject>/" if depth == 2 else "<label>/"
    skipped += (
        Skipped(entry.image.relative, f"not directly in {expected} like the other images")
        for entry in strays
    )
    if depth == 2:
        _refuse_inverted(listing.root, {entry.folders for entry in regular}, prefix)
    reading = "class folders with subjects" if depth == 2 else "class folders"
    return Catalogue(listing.root, reading, samples, skipped, notes)


def _sample(entry: _Placed, subject: str | None) -> Sample:
    return Sample(entry.image.path, fold(entry.folders[0]), subject, part=entry.part)


def _deepest(images: list[File]) -> File:
    return max(images, key=lambda image: len(image.folders))


def _count_wrappers(images: list[File]) -> int:
    """Count the lone outer folders, as left by unzipping, that are plainly not a label."""
    routes = {image.folders for image in images if image.folders}
    count = depth = 0
    while len(outer := {route[0] for route in routes}) == 1:
        name = outer.pop()
        if part_named(name) or is_common_label(name):
            break
        depth += 1
        routes = {route[1:] for route in routes if len(route) > 1}
        inner = {route[0] for route in routes}
        holds_labels = any(part_named(child) or is_common_label(child) for child in inner)
        if holds_labels or _CONTAINER.fullmatch(fold(name)):
            count = depth  # Whatever lies around a wrapper is one too.
    return count


def _place(listing: Listing, wrappers: int) -> tuple[list[_Placed], list[Skipped]]:
    """Take the wrapping folders and any part's folder off each image's route."""
    routes = [(image, image.folders[wrappers:]) for image in listing.images]
    if not _has_part_folders({route for _, route in routes if route}):
        return [_Placed(image, None, route) for image, route in routes], []
    placed: list[_Placed] = []
    outside: list[File] = []
    for image, route in routes:
        if route and not part_named(route[0]):
            outside.append(image)
        else:
            placed.append(_Placed(image, part_named(route[0]) if route else None, route[1:]))
    if outside and not are_few(len(outside), len(placed)):
        raise FedflockError(
            f"{outside[0].relative} lies beside train, val or test folders, so its folder may be "
            'a label or another part: move it into train/, or use --layout "{split}/{label}/*" '
            'or --layout "{label}/**/*".'
        )
    return placed, [Skipped(image.relative, "not in train, val or test") for image in outside]


def _has_part_folders(routes: set[tuple[str, ...]]) -> bool:
    """Tell parts from a class that happens to be called `train`, as beside `bus` and `car`."""
    depths: defaultdict[Part | None, int] = defaultdict(int)
    for route in routes:
        part = part_named(route[0])
        depths[part] = max(depths[part], len(route))
    class_depth = depths.pop(None, 0)
    return len(depths) > 1 or any(depth > class_depth for depth in depths.values())


def _refuse_inverted(root: Path, routes: set[tuple[str, ...]], prefix: str) -> None:
    """Stop where the names suggest that the second level is not the subject."""
    outer, inner = ({fold(route[level]) for route in routes} for level in (0, 1))
    named_like_labels = any(map(is_common_label, inner)) and not any(map(is_common_label, outer))
    numbered_like_people = all(map(_PERSON_OR_SITE.fullmatch, outer)) and not any(
        re.search(r"\d", name) for name in inner
    )
    if all(map(part_named, inner)):
        other = "{label}/{split}/*"
    elif named_like_labels or numbered_like_people:
        owner = "{site}" if min(outer).startswith(("site", "cli", "hospital")) else "{subject}"
        other = owner + "/{label}/*"
    else:
        return
    raise FedflockError(
        f"Folders such as {'/'.join(min(routes))} in {root} can be read in two ways: choose "
        f'--layout "{prefix}{other}" or --layout "{prefix}{{label}}/{{subject}}/*"'
        f"{' (for sites, write {site} instead)' * ('subject' in other)}."
    )
