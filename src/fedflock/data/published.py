"""Data sets known by their file names: CK+, JAFFE, KDEF and Pointing'04."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.folders import read_class_folders
from fedflock.data.listing import File, Listing
from fedflock.data.names import fold, is_common_label, part_named
from fedflock.data.strays import are_few

_EXPRESSIONS = {
    "af": "fear",
    "an": "angry",
    "di": "disgust",
    "fe": "fear",
    "ha": "happy",
    "ne": "neutral",
    "sa": "sad",
    "su": "surprise",
}
_CODE = f"(?P<code>{'|'.join(_EXPRESSIONS)})"
_FRONTAL_DEGREES = 15
_SIDEWAYS_DEGREES = 45


@dataclass(frozen=True)
class Naming:
    """How a publisher names files. Patterns apply to lower-case names."""

    title: str
    file: re.Pattern[str]
    subject: str
    """A format for the `subject` group of `file`."""
    own_folder: re.Pattern[str]
    """The folders that the publisher keeps a person's files in."""
    label: Callable[[re.Match[str]], str | None] | None

    def subject_in(self, name: str) -> str | None:
        match = self.file.match(name.lower())
        return self.subject.format(match["subject"]) if match else None

    def label_in(self, name: str) -> str | None:
        match = self.file.match(name.lower())
        return self.label(match) if match and self.label else None


def _expression(match: re.Match[str]) -> str:
    return _EXPRESSIONS[match["code"]]


def _pose(match: re.Match[str]) -> str | None:
    """Name the pose from the subject's side. Diagonal and borderline poses get no name."""
    tilt, pan = int(match["tilt"]), int(match["pan"])
    if abs(tilt) > _FRONTAL_DEGREES:
        if abs(pan) > _FRONTAL_DEGREES:
            return None
        return "up" if tilt > 0 else "down"
    if abs(pan) >= _SIDEWAYS_DEGREES:
        return "right" if pan > 0 else "left"
    return "front" if abs(pan) <= _FRONTAL_DEGREES else None


CK_PLUS = Naming(
    "CK+",
    re.compile(r"(?P<subject>s\d{3})_(?P<sequence>\d{3})_\d{8}(?!\d)"),
    "{}",
    re.compile(r"s?\d{3}"),
    None,
)
_NAMINGS = (
    CK_PLUS,
    Naming(
        "JAFFE",
        re.compile(rf"(?P<subject>[a-z]{{2}})[.-]{_CODE}\d\.\d+(?!\d)"),
        "{}",
        re.compile("ka|kl|km|kr|mk|na|nm|tm|uy|ym"),
        _expression,
    ),
    Naming(
        "KDEF",
        re.compile(rf"[ab](?P<subject>[fm]\d\d){_CODE}(?:[fh][lr]|s)(?![a-z])"),
        "{}",
        re.compile(r"[ab]?[fm]\d\d"),
        _expression,
    ),
    Naming(
        "Pointing'04",
        re.compile(r"person(?:ne)?(?P<subject>\d\d)\d{3}(?P<tilt>[+-]\d+)(?P<pan>[+-]\d+)"),
        "person{}",
        re.compile(r"person(?:ne)?\d\d"),
        _pose,
    ),
)


def recognise(names: Sequence[str]) -> Naming | None:
    """Find the data set that most of these file names come from, judging by an even spread."""
    spread = names[:: len(names) // 500 + 1]
    for naming in _NAMINGS:
        if 2 * sum(naming.subject_in(name) is not None for name in spread) > len(spread):
            return naming
    return None


def folders_of_distinct_sets(listing: Listing) -> list[str]:
    """Give the top folders, if there are several and each holds another published set."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for image in listing.images:
        names[image.folders[0] if image.folders else ""].append(image.name)
    if not 1 < len(names) <= len(_NAMINGS):
        return []
    if any(not folder or is_common_label(folder) or part_named(folder) for folder in names):
        return []
    namings = set(map(recognise, names.values())) - {None}
    return list(names) if len(namings) == len(names) else []


def read_published(listing: Listing, naming: Naming) -> Catalogue:
    """Take subjects from the names, and labels too unless the files are sorted into classes."""
    homes = {
        image: _home(image, naming) for image in listing.images if naming.subject_in(image.name)
    }
    home, count = Counter(homes.values()).most_common(1)[0]
    at_home = [image for image in homes if homes[image] == home]
    if are_few(len(homes) - count, count) and _is_unsorted(home, at_home, naming):
        return _read_names(listing, naming, set(at_home))
    catalogue = read_class_folders(listing, naming.subject_in)
    return replace(catalogue, reading=f"{naming.title} in class folders")


def _home(image: File, naming: Naming) -> tuple[str, ...]:
    """Give the folders above a file that are neither the publisher's nor a part."""
    return tuple(
        name
        for name in image.folders
        if not naming.own_folder.fullmatch(fold(name)) and not part_named(name)
    )


def _is_unsorted(home: tuple[str, ...], images: list[File], naming: Naming) -> bool:
    """Tell the folder that a data set was unpacked into from the folder of a single class."""
    if not naming.label or any(map(is_common_label, home)):
        return False
    if not home or any(naming.title[:4].lower() in fold(name) for name in home):
        return True
    return len({naming.label_in(image.name) for image in images}) > 1


def _read_names(listing: Listing, naming: Naming, members: set[File]) -> Catalogue:
    samples: list[Sample] = []
    skipped: list[Skipped] = []
    for image in listing.images:
        if image not in members:
            reason = f"not named or placed like the other {naming.title} files"
            skipped.append(Skipped(image.relative, reason))
        elif label := naming.label_in(image.name):
            part = next(filter(None, map(part_named, image.folders)), None)
            samples.append(Sample(image.path, label, naming.subject_in(image.name), part=part))
    notes = []
    if unnamed := len(members) - len(samples):
        notes.append(
            f"{unnamed:,} frames of diagonal or borderline poses are left out; "
            "the rest are front, up, down, left or right."
        )
    return Catalogue(listing.root, naming.title, samples, skipped, notes)
