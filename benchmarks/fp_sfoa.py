"""The FP-SFOA recipe and its ablations, and what its texture features cost.

python benchmarks/fp_sfoa.py STREET CAMVID --out RUNS [--set KEY=VALUE]
"""

import argparse
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import huggingface_hub.constants  # noqa: F401  Settles where downloads lie, before the cache moves.
import numpy as np
from skimage import color, feature, morphology

import fedflock
from fedflock.arrays import Floats, Pixels
from fedflock.features.textures import description, maps

KEEP = "pipeline.keep_segnet=true"
VARIANTS = {
    "whole": [],
    "no-swarms": [KEEP, "pipeline.iterations=0"],
    "no-textures": [KEEP, "pipeline.textures=false"],
    "softmax": [KEEP, "pipeline.head=softmax"],
    "segnet-alone": [KEEP, "pipeline.head=none"],
    "fedavg": ["server.strategy=fedavg"],
}
FIGURES = ("map50", "map50_95", "mean_iou", "accuracy", "false_positive_rate", "mse", "rmse")
_PATCHES_TIMED = 200


class TextureClock:
    """Stands in for `describe_textures`, to add up its time and keep some of its patches."""

    def __init__(self) -> None:
        self.describe = description.describe_textures
        self.seconds: list[float] = []
        self.patches: list[Pixels] = []

    def __call__(self, patches: Sequence[Pixels]) -> Floats:
        started = time.thread_time()
        features = self.describe(patches)
        self.seconds.append(time.thread_time() - started)
        self.patches.append(patches[0])
        return features


def describe_plainly(patches: Sequence[Pixels]) -> None:
    """scikit-image's own calls for the same steps. It cannot prune, so that is left out."""
    for grey in (np.uint8(255 * color.rgb2gray(each)) for each in patches):
        patterns = feature.local_binary_pattern(grey, 8, 1, "uniform").astype(np.uint8)
        feature.hessian_matrix_det(grey, 3)
        for finder in (feature.SIFT(), feature.ORB(n_scales=3, n_keypoints=32)):
            with suppress(RuntimeError, IndexError):  # Raised if there is no keypoint.
                finder.detect(grey)
        for _ in range(maps.MAPS):
            matrix = feature.graycomatrix(patterns, [1], description.ANGLES, maps.LEVELS, True)
            for name in description.PROPERTIES:
                feature.graycoprops(matrix, name)
            morphology.skeletonize(patterns > patterns.mean())


def milliseconds(describe: Callable[[Sequence[Pixels]], object], patches: list[Pixels]) -> float:
    describe(patches[:2])
    started = time.thread_time()
    for start in range(0, len(patches), 8):
        describe(patches[start : start + 8])
    return 1000 * (time.thread_time() - started) / len(patches)


def measure(data: Path, out: Path, variant: str, settings: list[str]) -> None:
    changes, clock, started = VARIANTS[variant], TextureClock(), time.process_time()
    with patch.object(description, "describe_textures", clock):
        metrics = fedflock.train(
            data,
            out / variant,
            recipe="fp-sfoa",
            set=[*settings, *changes],
            init=out / "whole" if KEEP in changes else None,
            resume=(out / variant).exists(),
            quiet=True,
        )
    seconds, cost = time.process_time() - started, metrics.cost
    scores = metrics.model_dump(include=set(FIGURES), exclude_none=True)
    figures = [f"{name} {value:.3f}" for name, value in scores.items()]
    print(
        f"{out.name}, {variant}: {', '.join(figures)}; {cost.seconds:.0f} s "
        f"({seconds:.0f} s of processor); {cost.bytes_from_sites / 1e6:.0f} MB from sites",
        flush=True,
    )
    if variant == "whole" and clock.patches:
        some = clock.patches[:: len(clock.patches) // _PATCHES_TIMED + 1]
        ours, plain = (milliseconds(each, some) for each in (clock.describe, describe_plainly))
        print(
            f"  Textures: {sum(clock.seconds) / seconds:.1%} of the processor time; "
            f"{ours:.1f} ms a patch, against {plain:.1f} ms by scikit-image alone",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    asked = parser.parse_args()
    os.environ["XDG_CACHE_HOME"] = str(asked.out.resolve() / "cache")  # So the first run is cold.
    for variant in VARIANTS:
        for data in asked.data:
            measure(data, asked.out / data.resolve().name, variant, asked.set)


if __name__ == "__main__":
    main()
