"""CPU time and peak memory on synthetic inputs of a usual size and of ten times that.

    python benchmarks/scale.py [--folder DIR] [--usual-only] [CASE[:JOB] ...]

Each job is a fresh process with no cached features, start-up included. There is no search and
little training, so that what is measured is what grows with the input. Needs Linux.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import scale_inputs as inputs

CALL = (
    "import fedflock, json, sys; v, a, k = json.loads(sys.argv[1]); getattr(fedflock, v)(*a, **k)"
)
ALLOWED_BYTES = 2 * 2**30

BRIEF = {"search.method": "none", "folds": 1}
NETWORK = BRIEF | {"network.rounds": 2, "network.local_epochs": 0.25, "network.width": 8}
HEAD = BRIEF | {"head.backbones": "mobilenetv3_small_050.lamb_in1k", "head.mirror": "false"}
SCENE = BRIEF | {"network.rounds": 2, "scene.views": 1, "scene.width": 256, "scene.height": 192}
TINY = {"image.size": 32}


class Job(NamedTuple):
    """`predict` and `evaluate` use the model of the last `train` before them."""

    verb: str
    settings: dict[str, object] | None = None
    in_python: bool = False
    inside: str = ""
    """What in the data's folder is given."""


class Case(NamedTuple):
    usual: float
    write: Callable[[Path, float], None]
    jobs: dict[str, Job]
    setting: str = ""
    """A setting that takes the size, while the data stays as it is."""
    is_confined: bool = False


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def photo_size(megapixels: float) -> tuple[int, int]:
    scale = (megapixels / 12) ** 0.5
    return round(4000 * scale), round(3000 * scale)


def photos(folder: Path, megapixels: float) -> None:
    inputs.write_images(folder, 60, 3, photo_size(megapixels))


def scene_photos(folder: Path, megapixels: float, *, masks: bool = False) -> None:
    inputs.write_scenes(folder, 20, photo_size(megapixels), masks=masks)


def classes(folder: Path, count: float) -> None:
    inputs.write_images(folder, 5000, int(count))
    (folder / ".table").mkdir()
    inputs.write_table(folder / ".table", 5000, int(count))


def site_images(folder: Path, _: float) -> None:
    inputs.write_images(folder, 20_000)


CASES = {
    "images": Case(
        30_000,
        inputs.write_images,
        {
            "inspect": Job("inspect", in_python=True),
            "head": Job("train", HEAD | TINY, in_python=True),
            "network": Job("train", NETWORK | {"image.size": 16}),
            "predict": Job("predict"),
        },
    ),
    "megapixels": Case(
        1.2,
        photos,
        {
            "head": Job("train", HEAD),
            "predict": Job("predict", in_python=True),
            "evaluate": Job("evaluate"),
        },
    ),
    "box-megapixels": Case(
        1.2,
        scene_photos,
        {"detector": Job("train", SCENE), "predict": Job("predict", inside="images")},
    ),
    "mask-megapixels": Case(
        1.2,
        partial(scene_photos, masks=True),
        {"segmenter": Job("train", SCENE, in_python=True), "evaluate": Job("evaluate")},
    ),
    "scenes": Case(3000, partial(inputs.write_scenes, size=(64, 48)), {"inspect": Job("inspect")}),
    "classes": Case(
        10,
        classes,
        {
            "forest": Job("train", BRIEF, inside=".table"),
            "network": Job("train", NETWORK, in_python=True),
            "head": Job("train", HEAD | TINY),
            "evaluate": Job("evaluate", in_python=True),
        },
    ),
    "hours": Case(
        2.4,
        inputs.write_recordings,
        {
            "forest": Job("train", BRIEF),
            "predict": Job("predict", inside="p1.csv"),
            "evaluate": Job("evaluate", in_python=True),
        },
    ),
    "rows": Case(
        30_000,
        inputs.write_table,
        {
            "forest": Job("train", BRIEF, in_python=True),
            "predict": Job("predict", inside="table.csv"),
        },
    ),
    "sites": Case(
        500,
        site_images,
        {
            "head": Job("train", HEAD | TINY),
            "network": Job("train", NETWORK | {"image.size": 16}, in_python=True),
        },
        setting="sites",
    ),
    "confined": Case(
        300,
        partial(inputs.write_images, size=(640, 480)),
        {
            "head": Job("train", HEAD | {"image.crop": "whole"}),
            "network": Job(
                "train",
                NETWORK
                | {
                    "image.size": 256,
                    "network.local_epochs": 0.01,
                    "network.batch_size": 4,
                    "image.crop": "whole",
                },
            ),
        },
        is_confined=True,
    ),
}


def prepare(case: Case, size: float, folder: Path) -> None:
    """In another process, as a child's peak memory starts from its parent's."""
    if not folder.exists():
        (partial_folder := folder.with_name("partial")).mkdir()
        with ProcessPoolExecutor(1) as pool:
            pool.submit(case.write, partial_folder, size).result()
        partial_folder.rename(folder)


def command(job: Job, data: Path, run: Path) -> list[str]:
    data /= job.inside
    places = {"inspect": [data], "train": [data, run]}.get(job.verb, [run, data])
    arguments = [str(place) for place in places]
    if job.in_python:
        keywords = {"set": job.settings} if job.settings else {}
        return [sys.executable, "-c", CALL, json.dumps([job.verb, arguments, keywords])]
    if job.verb == "train":
        arguments.insert(1, "--out")
    options = [f"--set={key}={value}" for key, value in (job.settings or {}).items()]
    return [sys.executable, "-m", "fedflock", job.verb, *arguments, *options]


def measure(words: list[str], cache: Path, *, is_confined: bool) -> Cost:
    def confine() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (ALLOWED_BYTES, ALLOWED_BYTES))

    (cache / "fedflock" / "features.sqlite").unlink(missing_ok=True)
    own_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    hub = {"HF_HOME": str(own_cache / "huggingface")}
    with tempfile.TemporaryFile("w+") as messages:
        child = subprocess.Popen(
            words,
            env=hub | os.environ | {"XDG_CACHE_HOME": str(cache)},
            stdout=subprocess.DEVNULL,
            stderr=messages,
            preexec_fn=confine if is_confined else None,
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            messages.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{messages.read()[-3000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_job(name: str, job: Job, size: float, folder: Path) -> Cost:
    case, cache, run = CASES[name], folder / "cache", folder / f"run-{name}-{size:g}"
    prepare(case, size, data := folder / (name if case.setting else f"{name}-{size:g}"))
    if case.setting:
        job = job._replace(settings=(job.settings or {}) | {case.setting: size})
    # A backbone is exported once for each machine and input size, which is not what is timed.
    exported, is_confined = None, case.is_confined
    while exported != (exported := sorted(cache.glob("fedflock/*.onnx"))):
        if job.verb == "train":
            shutil.rmtree(run, ignore_errors=True)
        cost = measure(command(job, data, run), cache, is_confined=is_confined)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="*", metavar="CASE[:JOB]", help=", ".join(CASES))
    parser.add_argument("--folder", type=Path, help="Keep the inputs here, for the next run.")
    parser.add_argument("--usual-only", action="store_true")
    options = parser.parse_args()
    print("| Case | Job | Through | CPU seconds | Ratio | Peak MB | Ratio |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name, case in CASES.items():
            sizes = [case.usual] if options.usual_only else [case.usual, round(10 * case.usual)]
            for title, job in case.jobs.items():
                if not options.only or {name, f"{name}:{title}"} & set(options.only):
                    costs = [run_job(name, job, size, folder) for size in sizes]
                    cells = [f"{name}: {' to '.join(f'{size:,g}' for size in sizes)}", title]
                    cells.append("Python" if job.in_python else "Command")
                    for digits, values in zip((1, 0), zip(*costs, strict=True), strict=True):
                        cells.append(" to ".join(f"{value:,.{digits}f}" for value in values))
                        cells.append(f"{values[-1] / values[0]:.1f}")
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
