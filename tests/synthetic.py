"""Synthetic data, and settings small enough to train on it in a second."""

import subprocess
import sys

import numpy as np
from PIL import Image

SIZE = 32
LABELS = ("left", "right", "up")
BACKBONES = ["test_resnet", "test_vit"]
HEAD = {"head.backbones": BACKBONES, "image.size": SIZE}
NETWORK = {
    "network.width": 8,
    "network.rounds": 6,
    "network.batch_size": 8,
    "image.size": 16,
    "search.trials": 3,
}
COMMAND = [sys.executable, "-m", "fedflock"]

_BARS = {"left": np.s_[:, 2:10], "right": np.s_[:, -10:-2], "up": np.s_[2:10]}


def write_images(root, *, people=6, each=8, labels=LABELS, seed=0):
    """A bright bar, placed by the label, on noise tinted by the person."""
    rng = np.random.default_rng(seed)
    for person in range(people):
        tint = rng.integers(20, 80, 3)
        for label in labels:
            folder = root / label / f"p{person}"
            folder.mkdir(parents=True)
            for number in range(each):
                image = tint + rng.integers(0, 60, (SIZE, SIZE, 3))
                image[_BARS[label]] += 100
                Image.fromarray(image.astype(np.uint8)).save(folder / f"{number}.png")
    return root


def as_options(settings):
    def text(value):
        return ",".join(value) if isinstance(value, list) else str(value).lower()

    return [part for key, value in settings.items() for part in ("--set", f"{key}={text(value)}")]


def run_command(*arguments, **keywords):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **keywords)


def outcome(metrics):
    """All of a run's metrics that a seed fixes."""
    return metrics.model_dump(exclude={"cost"})
