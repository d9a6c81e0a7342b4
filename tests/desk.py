"""Where the manual's examples run: synthetic stand-ins for the files they name, and tiny models."""

import contextlib
import shutil
import signal
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import typer
from click.testing import CliRunner
from live.live_examples import write_video
from PIL import Image
from scenes import write_masks, write_objects
from synthetic import as_options, write_images
from wearables import write_recordings, write_table

import fedflock
from fedflock.cli.commands import app
from fedflock.comparison.lineup import parse_methods
from fedflock.runs import networked
from fedflock.runs.options import settings_from

NETWORK = {"network.rounds": 1, "network.width": 4, "image.size": 16, "image.crop": "whole"}
SCENES = {
    "network.rounds": 2,
    "network.width": 8,
    "scene.backbone": "none",
    "scene.views": 1,
    "scene.width": 64,
    "scene.height": 32,
}
FOREST = {"forest.trees": 2, "forest.depth": 2, "folds": 1}
TINY = {
    **dict.fromkeys(["faces", "digits"], NETWORK),
    **dict.fromkeys(["frames", "drives"], SCENES),
    **dict.fromkeys(["wrists", "minutes.csv"], FOREST),
}
"""For each stand-in that can be trained on, the settings that have the last word."""
PUBLISHED = {"jaffe", "pointing04", "street", "camvid"}
RUNS = {
    "faces": ["run", "face-run"],
    "wrists": ["wrist-run", "stress-run"],
    "frames": ["street-run"],
}
ALIASES = {"other-faces": "faces", "more-photos": "faces", "DATA": "faces"}
VIDEO = "exam.mp4"


def furnish(root):
    faces = write_images(root / "faces", people=4, each=4, labels=("left", "right"))
    (faces / "left").rename(faces / "calm")
    (faces / "right").rename(faces / "happiness")
    photo = shutil.copy(faces / "calm" / "p0" / "0.png", root / "photo.jpg")
    write_video(root / "video.avi", [np.asarray(Image.open(photo))] * 3).rename(root / VIDEO)
    labels = write_recordings(root / "wrists", people=4) / "labels.csv"
    (root / "wrists" / "P2").rename(root / "wrists" / "S2")
    labels.write_text(labels.read_text().replace("tense", "happiness").replace("P2", "S2"))
    (root / "pairs.csv").write_text("path,label,recording,time_s\nphoto.jpg,calm,wrists/S2,90")
    _, *rows = write_table(root / "minutes.csv", people=4).read_text().splitlines()
    (root / "minutes.csv").write_text("PP,Condition,HR,RMSSD,SCL\n" + ",1\n".join([*rows, ""]))
    write_objects(root / "frames", images=15)
    write_masks(root / "drives", images=15)
    (root / "mine.toml").write_text("[network]\ndropout = 0.1")
    networked.init(root / "fed", address="127.0.0.1:9092", sites="a,b,c")
    shutil.copy(root / "fed" / "coordinator" / "invitation.toml", root)
    for alias, name in ALIASES.items():
        (root / alias).symlink_to(root / name)
    for data, names in RUNS.items():
        _tiny(fedflock.train, root / data, root / names[0], quiet=True)
        for name in names[1:]:
            shutil.copytree(root / names[0], root / name)
    shutil.copy(root / "run" / "model.onnx", root)
    return root


class Desk:
    def __init__(self, furniture, folder, monkeypatch):
        for path in furniture.iterdir():
            if path.name in ("run", "fed"):  # The examples change these.
                shutil.copytree(path, folder / path.name)
            else:
                (folder / path.name).symlink_to(path)
        (folder / "site.pub").symlink_to("d/site.pub")  # As the site would send it.
        monkeypatch.chdir(folder)
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        train, compare = partial(_tiny, fedflock.train), partial(_brief, fedflock.compare)
        demo = import_module("fedflock.runs.demo")
        for home, name, stand_in in [
            (fedflock, "train", train),
            (demo, "train", train),
            (demo, "write_digits", _write_digits),
            (fedflock, "compare", compare),
            # The tests of real federations run these; here their options are only checked.
            (fedflock, "serve", lambda *_, **options: _check(options)),
            (fedflock, "join", lambda *_, **options: None),
        ]:
            monkeypatch.setitem(vars(home), name, stand_in)

    def run(self, words):
        """A video stands in for any camera, and a recording for a pipe."""
        stand_ins = {"--source": VIDEO, "--signals": "wrists/S2"}
        words = [
            stand_ins.get(before, word) for before, word in zip(["", *words], words, strict=False)
        ]
        # The int8 file is only written if it proves quicker.
        words = [word.replace(".int8.onnx", ".onnx") for word in words]
        if words[:2] == ["federation", "init"]:
            _clear(words[2])
        result = CliRunner().invoke(typer.main.get_command(app), words, catch_exceptions=False)
        assert result.exit_code == 0, f"{words}: {result.output}"


def _tiny(function, data, out, **options):
    _check(options)
    if Path(data).name in PUBLISHED:  # Each recipe's own tests run it.
        return None
    if not options.get("resume"):
        _clear(out)
    given, tiny = options.get("set", {}), TINY[Path(data).name]
    settings = given | tiny if isinstance(given, dict) else [*given, *as_options(tiny)[1::2]]
    return function(data, out, **options | {"set": settings, "trials": 2, "budget": None})


def _brief(compare, data, out, *, methods=(), **options):
    first = parse_methods(methods)[:1]
    return _tiny(compare, data, out, **options | {"methods": first, "seeds": 2, "sites": 2})


def _write_digits(folder):
    (write_images(folder, people=3, each=3, labels=("left", "up")) / "up").rename(folder / "7")


def _check(options):
    settings_from({"recipe": None, "set": ()} | options)


def _clear(name):
    with contextlib.suppress(FileNotFoundError):
        Path(name).unlink() if Path(name).is_symlink() else shutil.rmtree(name)
