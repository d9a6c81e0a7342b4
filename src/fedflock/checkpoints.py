"""Named states on disk, as JSON and arrays in one safetensors file: loading one runs no code."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from fedflock.arrays import Arrays
from fedflock.errors import FedflockError
from fedflock.files import write_atomically

FORMAT = 1


class Checkpoint(NamedTuple):
    facts: dict[str, Any]
    arrays: Arrays


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, name: str, checkpoint: Checkpoint) -> None:
        header = {"fedflock": json.dumps({"format": FORMAT, "facts": checkpoint.facts})}
        arrays = {key: np.asarray(value, order="C") for key, value in checkpoint.arrays.items()}
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._path(name), safetensors.numpy.save(arrays, header))

    def load(self, name: str) -> Checkpoint | None:
        path = self._path(name)
        if not path.exists():
            return None
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()["fedflock"])
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError):
            raise FedflockError(f"{path} is damaged: delete it to redo that part.") from None
        if header["format"] > FORMAT:
            raise FedflockError(f"{path} comes from a newer fedflock: upgrade to use it.")
        return Checkpoint(header["facts"], arrays)

    def discard(self, pattern: str) -> None:
        for path in self._folder.glob(f"{pattern}.safetensors"):
            path.unlink()

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.safetensors"
