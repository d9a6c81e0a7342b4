"""Run folders as format 1 wrote them, trained on synthetic data. Never regenerate them."""

import shutil
from pathlib import Path

import pytest
from scenes import write_masks, write_objects
from synthetic import write_images
from wearables import write_recordings

import fedflock
from fedflock.runs.folder import RunFolder
from fedflock.settings import resolve

FORMAT_1 = Path(__file__).parent / "1"


@pytest.mark.parametrize(
    ("name", "write"), [("network", write_images), ("forest", write_recordings)]
)
def test_a_stored_run_opens_whole(name, write, tmp_path):
    run = RunFolder(FORMAT_1 / name)
    assert resolve(run.settings_file).learner == run.metrics().learner == name
    assert fedflock.evaluate(run.path, write(tmp_path, people=1), quiet=True).accuracy > 0.8


@pytest.mark.parametrize(
    ("name", "write"),
    [("detector", write_objects), ("segmenter", write_masks), ("pipeline", write_objects)],
)
def test_a_stored_scene_run_opens_whole_and_scores_as_it_did(name, write, tmp_path):
    run = RunFolder(FORMAT_1 / name)
    stored = run.metrics()
    assert resolve(run.settings_file).learner == stored.learner == name
    scores = fedflock.evaluate(run.path, write(tmp_path, images=24, seed=1), quiet=True)
    assert scores.figure > stored.figure - 0.15 > 0.4


def test_a_stored_detector_starts_another(tmp_path):
    earlier = shutil.copytree(FORMAT_1 / "detector", tmp_path / "earlier")
    frozen = {"network.rounds": 1, "network.learning_rate": 1e-9, "scene.views": 1, "alone": 0}
    data = write_objects(tmp_path / "data", images=30, seed=1)
    metrics = fedflock.train(data, tmp_path / "run", set=frozen, init=earlier, trials=1, quiet=True)
    assert metrics.map50 > 0.8


def test_a_stored_network_starts_another(bars, tmp_path):
    earlier = shutil.copytree(FORMAT_1 / "network", tmp_path / "earlier")
    frozen = {"network.rounds": 1, "network.learning_rate": 1e-9}
    metrics = fedflock.train(bars, tmp_path / "run", set=frozen, init=earlier, trials=1, quiet=True)
    assert metrics.accuracy > 0.9
