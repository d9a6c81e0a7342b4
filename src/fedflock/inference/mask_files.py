"""Where `predict` puts masks: inside one folder, laid out as the images are, replacing nothing."""

import io
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from fedflock.arrays import Integers
from fedflock.errors import FedflockError
from fedflock.files import unused_path, write_atomically

DEFAULT_FOLDER = "predicted-masks"


def mask_paths(images: Sequence[str], given: Sequence[Path], out: Path | None) -> list[Path]:
    """`given` are the files and folders in which the images were found."""
    folder = unused_path(DEFAULT_FOLDER) if out is None else out
    if folder.exists() and not folder.is_dir():
        raise FedflockError(f"{folder} is a file: --out names a folder for the masks.")
    root = os.path.commonpath([_plain(p if p.is_dir() else p.parent) for p in given])
    names = [_plain(image).relative_to(root) for image in images]
    # Without case, as some file systems are.
    taken = {str(parent).casefold() for name in names for parent in name.parents}
    paths = []
    for name in names:
        # a.jpg and a.png would share a mask's name.
        numbered = (f"{name.stem}-{number}" for number in itertools.count(2))
        stems = itertools.chain([name.stem], numbered)
        choices = (name.with_name(f"{stem}.png") for stem in stems)
        free = next(choice for choice in choices if str(choice).casefold() not in taken)
        taken.add(str(free).casefold())
        paths.append(folder / free)
    if existing := next(filter(os.path.lexists, paths), None):
        raise FedflockError(f"{existing} already exists: choose another --out, or remove it.")
    return paths


def write_mask(path: Path, mask: Integers) -> None:
    """A grey PNG, of 16 bits if the values need them."""
    content = io.BytesIO()
    Image.fromarray(mask).save(content, "PNG", compress_level=3)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.getvalue())


def _plain(path: str | Path) -> Path:
    """Absolute and without `..`, but with links left as the user named them."""
    return Path(os.path.normpath(Path(path).absolute()))
