"""Walk a folder once, in sorted order. Paths stay strings: pathlib is too slow per file."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from fedflock.data.catalogue import Skipped
from fedflock.errors import FedflockError

HAS_AVIF = find_spec("PIL._avif") is not None

_READABLE = {"jpg", "jpeg", "jpe", "jfif", "mpo", "png", "bmp", "tif", "tiff", "webp", "gif"}
_READABLE |= {"ppm", "pgm", "pbm", "pnm"} | ({"avif"} if HAS_AVIF else set())
_UNREADABLE = {"heic", "heif", "avif", "jxl", "jp2", "tga", "psd", "svg", "eps", "dcm", "exr"}
_UNREADABLE |= {"dng", "cr2", "cr3", "nef", "arw", "orf", "raf", "rw2"}
_UNREADABLE -= _READABLE
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


class File(NamedTuple):
    """A file, with the folders that lead to it from the root of its listing."""

    path: str
    folders: tuple[str, ...]
    name: str

    @property
    def relative(self) -> str:
        return "/".join((*self.folders, self.name))


@dataclass(frozen=True)
class Listing:
    """Everything under a folder that is not hidden."""

    root: Path
    images: list[File] = field(default_factory=list)
    others: list[File] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def require_images(self) -> None:
        if self.images:
            return
        if self.skipped:
            name, reason = self.skipped[0]
            raise FedflockError(f"{self.root} holds no readable images ({name}: {reason}).")
        raise FedflockError(f"{self.root} holds no images: give a folder of JPEG or PNG files.")


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_NAMES


def extension(name: str) -> str:
    _, dot, ending = name.rpartition(".")
    return ending.lower() if dot else ""


def is_image_name(name: str) -> bool:
    return extension(name) in _READABLE | _UNREADABLE


def format_problem(name: str) -> str | None:
    """Say why a file cannot be used, if its name shows an image format that is not read."""
    ending = extension(name)
    return f".{ending} is not read; convert it to JPEG or PNG" if ending in _UNREADABLE else None


def require_existing(path: Path) -> None:
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise FedflockError(f"{path} does not exist: check the path.") from None
    except OSError as error:
        raise FedflockError(f"{path} cannot be opened ({error.strerror}): check it.") from None


def list_folder(root: Path) -> Listing:
    """List `root` recursively, following links except those that lead back up."""
    listing = Listing(root)
    real_root = root.resolve()
    above = frozenset(_identity(folder.stat()) for folder in (real_root, *real_root.parents))
    _walk(listing, str(root), (), above)
    return listing


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _walk(
    listing: Listing, path: str, folders: tuple[str, ...], above: frozenset[tuple[int, int]]
) -> None:
    try:
        with os.scandir(path) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError as error:
        listing.skipped.append(Skipped("/".join(folders) or path, str(error.strerror).lower()))
        return
    for entry in entries:
        if is_hidden(entry.name):
            continue
        file = File(entry.path, folders, entry.name)
        try:
            if entry.is_file():
                if extension(entry.name) in _READABLE:
                    listing.images.append(file)
                elif problem := format_problem(entry.name):
                    listing.skipped.append(Skipped(file.relative, problem))
                else:
                    listing.others.append(file)
            elif entry.is_dir():
                # DirEntry.stat() leaves the inode out on Windows.
                identity = _identity(Path(entry.path).stat())
                if identity not in above:
                    _walk(listing, entry.path, (*folders, entry.name), above | {identity})
            else:
                listing.skipped.append(Skipped(file.relative, "a broken link or a special file"))
        except OSError as error:
            listing.skipped.append(Skipped(file.relative, str(error.strerror).lower()))
