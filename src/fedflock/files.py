"""Where fedflock keeps things, and how it writes them."""

import itertools
import os
import tempfile
from pathlib import Path

from fedflock.errors import FedflockError

Place = str | os.PathLike[str]
"""A path, as the public functions take it."""

PARTIAL_SUFFIX = ".partial"


def cache_folder() -> Path:
    """The owner-only cache. Everything in it can be deleted."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fedflock"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise FedflockError(
            f"The cache {folder} cannot be made ({error.strerror}): "
            "point XDG_CACHE_HOME at a folder that you can write to."
        ) from None
    return folder


def unused_path(name: str) -> Path:
    """`name`, or if that is taken, the first of `name-2`, `name-3` and so on that is not."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return Path(next(each for each in names if not os.path.lexists(each)))


def write_atomically(path: Path, content: bytes) -> None:
    """Leave `path` whole, old or new, whenever the process dies or the disk fills."""
    handle, partial = tempfile.mkstemp(PARTIAL_SUFFIX, f".{path.name}.", path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        # As open as its folder: a shared run folder stays shared, and the cache stays private.
        Path(partial).chmod(path.parent.stat().st_mode & 0o666)
        Path(partial).replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        Path(partial).unlink(missing_ok=True)
