"""The installed command, in processes of its own."""

import csv
import inspect
import json
import resource
import shutil
import subprocess
import sys
import time

import pytest
import typer
from synthetic import COMMAND, HEAD, NETWORK, as_options, run_command, write_images

import fedflock
from fedflock.cli.commands import app

pytestmark = pytest.mark.usefixtures("untrained_backbones")
LONGER = NETWORK | {"search.trials": 6, "network.rounds": 18}


def result_of(run):
    metrics = json.loads((run / "metrics.json").read_text())
    return metrics | {"cost": None}, (run / "model.onnx").read_bytes()


@pytest.fixture(scope="module")
def undisturbed(bars, tmp_path_factory):
    run = tmp_path_factory.mktemp("undisturbed")
    fedflock.train(bars, run, set=LONGER, quiet=True)
    return run


def test_resuming_after_a_kill_gives_the_undisturbed_result(undisturbed, bars, tmp_path):
    arguments = ["train", bars, "--out", tmp_path, "--resume", "--quiet"]
    for trials in (2, 6):
        with subprocess.Popen([*COMMAND, *arguments, *as_options(LONGER)]) as process:
            while process.poll() is None and len(list(tmp_path.glob("state/trial-*"))) < trials:
                time.sleep(0.002)
            process.kill()
        assert not (tmp_path / "metrics.json").exists()
    assert run_command(*arguments).returncode == 0
    assert result_of(tmp_path) == result_of(undisturbed)


def test_resuming_after_a_full_disk_gives_the_undisturbed_result(undisturbed, bars, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    options = as_options(LONGER)
    failed = run_command("train", bars, "--out", tmp_path, *options, preexec_fn=limit_files)
    assert failed.returncode == 1
    assert "free some space" in failed.stderr.splitlines()[-1]
    fedflock.train(bars, tmp_path, resume=True, quiet=True)
    assert result_of(tmp_path) == result_of(undisturbed)


def test_predict_writes_csv_in_which_names_stay_text(undisturbed, bars, tmp_path):
    for name in ("=1+1.png", 'a,"b".png'):
        shutil.copy(bars / "left" / "p0" / "0.png", tmp_path / name)
    (tmp_path / "broken.png").touch()
    done = run_command("predict", undisturbed, "=1+1.png", 'a,"b".png', "broken.png", cwd=tmp_path)
    header, *rows = csv.reader(done.stdout.splitlines())
    assert header == ["path", "label", "confidence"]
    assert [row[:2] for row in rows] == [["./=1+1.png", "left"], ['a,"b".png', "left"]]
    assert "Skipped broken.png" in done.stderr


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [("--help", "numpy"), ("predict", "torch"), ("evaluate", "torch"), ("train", "torch")],
)
def test_heavy_libraries_stay_unloaded(command, unwanted, undisturbed, bars, tmp_path):
    arguments = {"--help": [], "train": [bars, "--out", tmp_path, *as_options(HEAD)]}
    python = [sys.executable, "-X", "importtime", "-m", "fedflock", command]
    done = subprocess.run(
        [*python, *arguments.get(command, [undisturbed, bars])],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "fedflock.cli.commands" in imported
    assert unwanted not in imported


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ({"people": 0}, [], "holds no images"),
        ({"labels": ["up"]}, [], "two or more labels"),
        ({"people": 1}, [], "--split sample"),
        ({}, ["--sitse", "3"], "--sites"),
        ({}, ["--set", "network.round=3"], "did you mean network.rounds"),
        ({}, ["--recipe", "fedhoer"], "did you mean fed-hoer"),
        (
            {},
            ["--search", "psoga", "--set", "search.options.inert=1", *as_options(HEAD)],
            "inertia",
        ),
        ({}, [], "connect to the network"),
    ],
)
def test_a_mistake_gets_one_sentence_and_leaves_nothing(shape, options, message, tmp_path):
    (tmp_path / "data").mkdir()
    data = write_images(tmp_path / "data", each=2, **shape)
    done = run_command("train", data, "--out", tmp_path / "run", "--quiet", *options)
    (line,) = done.stderr.splitlines()
    assert done.returncode
    assert line.startswith("Error: ")
    assert message in line
    assert not (tmp_path / "run").exists()


def test_each_command_has_the_options_of_its_function():
    commands = typer.main.get_command(app).commands
    for name in commands.keys() - {"federation"}:
        options = {option.name.replace("runs", "run") for option in commands[name].params}
        arguments = inspect.signature(getattr(fedflock, name)).parameters
        assert options == {argument.replace("runs", "run") for argument in arguments}


def test_a_folder_in_use_is_left_alone(bars, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "is not empty" in run_command("train", bars, "--out", tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_file_that_is_no_model_is_refused(bars):
    done = run_command("predict", bars / "up" / "p0" / "0.png", bars)
    assert "not a fedflock model" in done.stderr


def test_the_demo(tmp_path):
    assert run_command("demo", cwd=tmp_path).returncode == 0
    assert json.loads((tmp_path / "demo-run" / "metrics.json").read_text())["accuracy"] > 0.95
