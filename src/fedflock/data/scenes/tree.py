"""A folder of scenes: which files are images, and which image an annotation means."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from fedflock.data.catalogue import Part, Skipped
from fedflock.data.listing import File, Listing, extension, is_image_name
from fedflock.data.names import fold, part_named
from fedflock.errors import FedflockError

T = TypeVar("T")
Route = tuple[str, ...]
"""The folders that say where or what for an image was taken, rather than what kind of file."""

_MASK_WORDS = r"masks?|labels?|annot(ation)?s?|anns?|segmentation(s|class|object)?|segs?|gt"
_PLAIN_WORDS = (
    r"(jpe?g|png)?(images?|imgs?)|photos|pictures|frames|rgb|xmls?|txts?|json|dir|obj"
    r"|data(set)?|yolo|voc|coco|instances"
)
_MASK_WORD = re.compile(_MASK_WORDS)
_CONTAINER = re.compile(f"{_MASK_WORDS}|{_PLAIN_WORDS}")
_PART_WITH_TAIL = re.compile(r"(train|val|test)(?:(?:19|20)\d\d|(annot))")
_MASK_SUFFIX = re.compile(r"(?i)[-_.](mask|label|gt|seg|segmentation)$")
_GLANCED_AT = 20


class Pairs(NamedTuple):
    annotations: dict[File, File]
    """By image."""
    orphans: list[Skipped]


class Tree:
    def __init__(self, listing: Listing) -> None:
        self.root = listing.root
        self.others = listing.others
        self.images: list[File] = []
        self.masks: list[File] = []
        """The image files that are named or placed as masks are."""
        for file in listing.images:
            is_mask = _holds_masks(file.folders) or _MASK_SUFFIX.search(stem(file.name))
            (self.masks if is_mask else self.images).append(file)
        if not self.images:  # Such as photos that lie with their boxes in `annotations/`.
            self.images, self.masks = self.masks, []

    def files(self, *extensions: str) -> list[File]:
        return [file for file in self.others if extension(file.name) in extensions]

    def find(self, name: str, near: Route = ()) -> File | None:
        """The one image that a path or a stem means, when written in a file under `near`."""
        *folders, last = name.replace("\\", "/").split("/")
        namesakes = self._by_stem.get(fold(stem(last) if is_image_name(last) else last), {})
        # Folders that lead to no image, as on the annotator's own machine, say nothing.
        wanted = self._waypoints.intersection(route((*near, *folders)))
        found = namesakes.get(wanted) or [
            image for place, images in namesakes.items() if wanted <= place for image in images
        ]
        if len(found) > 1:
            found = [image for image in found if fold(image.name) == fold(last)]
        return found[0] if len(found) == 1 else None

    def image_of(self, file: File) -> File | None:
        """The image that an annotation file is named after."""
        name = stem(file.name)
        image = self.find(name, file.folders)
        if not image and is_image_name(file.name):
            return self.find(_MASK_SUFFIX.sub("", name), file.folders)
        return image

    def pair(self, files: Iterable[File]) -> Pairs:
        """Match files that annotate one image each to the images of their names."""
        pairs = Pairs({}, [])
        for file in files:
            if not (image := self.image_of(file)):
                pairs.orphans.append(Skipped(file.relative, "no single image of that name"))
            elif (first := pairs.annotations.setdefault(image, file)) != file:
                reason = f"{first.relative} annotates {image.relative} already"
                if _content(first) != _content(file):
                    raise FedflockError(f"{file.relative} differs, and {reason}: remove one.")
                pairs.orphans.append(Skipped(file.relative, reason))
        return pairs

    @cached_property
    def _by_stem(self) -> dict[str, dict[frozenset[str], list[File]]]:
        index: defaultdict[str, dict[frozenset[str], list[File]]] = defaultdict(dict)
        for image in self.images:
            index[fold(stem(image.name))].setdefault(_place(image.folders), []).append(image)
        return index

    @cached_property
    def _waypoints(self) -> frozenset[str]:
        return frozenset().union(*{_place(image.folders) for image in self.images})


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


@lru_cache(maxsize=2**14)
def route(folders: Route) -> Route:
    """`north/train_images` and `north/labels/Training` both give ("north", "train")."""
    return tuple(_waypoints(folders))


def part_on(folders: Route) -> Part | None:
    return next(filter(None, map(part_named, reversed(route(folders)))), None)


def names_a_kind(folder: str) -> bool:
    """True of `images` and `train_masks`, but not of `train` or `with_mask`."""
    kinds = [word for word in _words(folder) if not part_named(word)]
    return bool(kinds) and all(map(_CONTAINER.fullmatch, kinds))


def names_annotations(folder: str) -> bool:
    return names_a_kind(folder) and any(map(_MASK_WORD.fullmatch, _words(folder)))


def glance(items: Sequence[T]) -> Sequence[T]:
    """A few of them, evenly spread, to recognise a format by."""
    return items[:: len(items) // _GLANCED_AT + 1]


class BadFile(FedflockError):
    """One annotation file cannot be used. The message is a short reason, to follow its name."""


def read_content(file: File) -> bytes:
    try:
        return Path(file.path).read_bytes()
    except OSError as error:
        raise BadFile(str(error.strerror).lower()) from None


def read_text(file: File) -> str:
    try:
        return read_content(file).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadFile("not UTF-8 text; save it as UTF-8") from None


def read_whole_text(file: File) -> str:
    """For a file that the whole data set depends on."""
    try:
        return read_text(file)
    except BadFile as error:
        raise FedflockError(f"{file.path} cannot be read ({error}).") from None


def _content(file: File) -> bytes | None:
    try:
        return read_content(file)
    except BadFile:
        return None


@lru_cache(maxsize=2**14)
def _place(folders: Route) -> frozenset[str]:
    return frozenset(route(folders))


def _waypoints(folders: Route) -> Iterator[str]:
    for folder in folders:
        if rest := [word for word in _words(folder) if not _CONTAINER.fullmatch(word)]:
            yield part_named("".join(rest)) or fold(folder)


def _words(folder: str) -> list[str]:
    return re.findall(r"[^-_. ]+", _PART_WITH_TAIL.sub(r"\1 \2", fold(folder)))


@lru_cache(maxsize=2**14)
def _holds_masks(folders: Route) -> bool:
    """The innermost folder that names a kind of file decides."""
    return names_annotations(next(filter(names_a_kind, reversed(folders)), ""))
