"""Default detectors and segmenters: the figure within a budget, and frames a second on one core.

python benchmarks/scenes.py STREET CAMVID --out RUNS [--budget 600]
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import fedflock
from fedflock.data.images import find_images
from fedflock.features.preprocessing import load_image

_FRAMES_TIMED = 100


def measure(name: str, data: Path, out: Path, budget: float, *options: str) -> None:
    started = time.monotonic()
    train = ["train", str(data), "--out", str(out / name), "--budget", str(budget), *options]
    subprocess.run([sys.executable, "-m", "fedflock", *train], check=True)
    seconds = time.monotonic() - started
    print(f"{name}: {seconds:.0f} s; {frame_rate(out / name, data):.0f} frames a second")


def frame_rate(run: Path, data: Path) -> float:
    """From a decoded frame to its boxes or its mask. A model uses one thread."""
    model, seconds = fedflock.load(run), []
    for path in find_images([data])[:_FRAMES_TIMED]:
        image = load_image(path)
        started = time.perf_counter()
        model(image)
        seconds.append(time.perf_counter() - started)
    return 1 / statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("street", type=Path)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--budget", type=float, default=600)
    asked = parser.parse_args()
    measure("street", asked.street, asked.out, asked.budget)
    measure("camvid", asked.camvid, asked.out, asked.budget)
    cameras = ("--set", "data.site_field=device_1_id", "--split", "site")
    measure("cameras", asked.street, asked.out, asked.budget / 2, *cameras)


if __name__ == "__main__":
    main()
