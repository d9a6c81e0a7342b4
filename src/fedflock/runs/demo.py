"""The main job on the handwritten digits that scikit-learn ships. Downloads nothing."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from fedflock.files import unused_path
from fedflock.progress import Progress
from fedflock.runs.local import train
from fedflock.runs.metrics import Metrics

_SETTINGS = {"network.rounds": 12, "network.width": 16, "search.trials": 6}


def demo(out: str | os.PathLike[str] | None = None, *, quiet: bool = False) -> Metrics:
    """Tune and train a small network across three sites, and leave the images beside the run.

    Args:
        out: The run folder to make. By default `demo-run`, numbered if that is taken.
        quiet: Print nothing on standard error.
    """
    run = unused_path("demo-run") if out is None else Path(out)
    progress = Progress(quiet=quiet)
    progress.say("Handwritten digits by E. Alpaydin and C. Kaynak, as scikit-learn ships them.")
    with tempfile.TemporaryDirectory() as scratch:
        digits = Path(scratch) / "digits"
        write_digits(digits)
        metrics = train(digits, run, set=_SETTINGS, quiet=quiet)
        shutil.move(digits, run / "digits")
    progress.say(f"Next, try: fedflock predict {run} {run / 'digits' / '7'}")
    return metrics


def write_digits(folder: Path) -> None:
    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        pixels = np.rint(image * 255 / 16).astype(np.uint8)
        Image.fromarray(pixels).save(folder / str(label) / f"{number:04}.png")
