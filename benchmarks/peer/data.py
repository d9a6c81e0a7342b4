"""Images are decoded once, on all cores, into a file that every Ray actor maps."""

import csv
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from peer.task import Task


def decode_all(folder: Path, task: Task) -> None:
    def decode(path: str) -> np.ndarray:
        with Image.open(path) as image:
            image.draft(None, (task.size, task.size))
            square = ImageOps.fit(image.convert("L" if task.grey else "RGB"), (task.size,) * 2)
        return np.atleast_3d(square)

    split = np.load(folder / "split.npz")
    if "table" in split:
        with Path(str(split["table"])).open(newline="") as file:
            faces = [row["pixels"] for row in csv.DictReader(file)]
        pixels = np.loadtxt(faces, np.uint8)[split["rows"]].reshape(-1, task.size, task.size, 1)
    else:
        with ThreadPoolExecutor() as pool:
            pixels = np.stack(list(pool.map(decode, split["paths"])))
    np.save(folder / "pixels.npy", pixels)


@cache
def load(folder: Path, part: int, site: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
    """Images as (count, channels, size, size) bytes, and their labels."""
    pixels, labels, parts, sites = _arrays(folder)
    held = (parts == part) & (site is None or sites == site)
    return torch.from_numpy(pixels[held]).permute(0, 3, 1, 2), torch.from_numpy(labels[held])


def count_classes(folder: Path) -> int:
    return int(_arrays(folder)[1].max()) + 1


@cache
def _arrays(folder: Path) -> tuple[np.ndarray, ...]:
    split = np.load(folder / "split.npz")
    return np.load(folder / "pixels.npy", "r"), split["labels"], split["parts"], split["sites"]
