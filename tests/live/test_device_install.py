"""With DEVICE_PYTHON set, as .ci/device sets it, these run in a real install without PyTorch.

Otherwise they run here, with every package hidden that such an install would lack.
"""

import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from live.live_examples import MOODS, colour_model, conductance_model, parsed, scene, write_video
from live.scene_examples import tile_detector, tile_segmenter, write_boards
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

ROOT = Path(__file__).parents[2]
LISTED = [
    line
    for line in (ROOT / "requirements-device.txt").read_text().splitlines()
    if not line.startswith("#")
]
WITH_HIDDEN_MODULES = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *others):
        return None if name in {hidden} else super().find_spec(name, *others)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
from fedflock.cli import main
main()
"""


def with_dependencies(requirements):
    names, waiting = set(), list(requirements)
    while waiting:
        requirement = Requirement(waiting.pop())
        name = canonicalize_name(requirement.name)
        applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if applies and name not in names:
            names.add(name)
            waiting += metadata.requires(name) or []
    return names


@pytest.fixture(scope="module")
def on_device(tmp_path_factory):
    if python := os.environ.get("DEVICE_PYTHON"):
        command = [python, "-m", "fedflock"]
    else:
        present = with_dependencies(LISTED) | {"fedflock"}
        hidden = [
            module
            for module, packages in metadata.packages_distributions().items()
            if present.isdisjoint(map(canonicalize_name, packages))
        ]
        command = [sys.executable, "-c", WITH_HIDDEN_MODULES.format(hidden=hidden)]

    folder = tmp_path_factory.mktemp("device")
    colour_model(folder / "face.onnx", MOODS, "face")
    conductance_model(folder / "wrist.onnx", MOODS)
    for task, make in {"objects": tile_detector, "masks": tile_segmenter}.items():
        make(folder / f"{task}.onnx")
        write_boards(folder / task, task)
    write_video(folder / "clip.avi", [scene((90, "green"))] * 3)
    (folder / "log").write_text("".join(f"{second},eda,5\n" for second in range(20)))
    for label, colour in zip(MOODS, ("red", "green", "blue"), strict=True):
        (folder / "faces" / label).mkdir(parents=True)
        Image.fromarray(scene((90, colour))).save(folder / "faces" / label / "0.png")
    return lambda arguments: subprocess.run(
        [*command, *arguments.split()], cwd=folder, capture_output=True, text=True, check=False
    )


def test_the_list_repeats_the_full_install_and_brings_no_torch():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(LISTED) < set(project["dependencies"])
    assert "torch" not in with_dependencies(LISTED)


def test_predict_and_evaluate_work(on_device):
    assert "0.png,sad," in on_device("predict face.onnx faces/sad").stdout
    assert '"accuracy": 1.0' in on_device("evaluate face.onnx faces").stdout


def test_boxes_and_masks_work(on_device):
    assert '"objects": 12' in on_device("evaluate objects.onnx objects").stdout
    assert "predicted-masks/3.png" in on_device("predict masks.onnx masks/images").stdout


def test_watch_works_on_faces_and_signals(on_device):
    done = on_device("watch face.onnx wrist.onnx --source clip.avi --signals log --offset 15")
    assert [line["fused"]["label"] for line in parsed(done.stdout)] == ["happy"] * 3, done.stderr


@pytest.mark.parametrize("command", ["train faces --out run", "quantise face.onnx faces", "demo"])
def test_other_commands_say_what_they_lack(on_device, command):
    done = on_device(command)
    assert done.returncode == 1
    (sentence,) = done.stderr.splitlines()
    assert "which is not installed here" in sentence
