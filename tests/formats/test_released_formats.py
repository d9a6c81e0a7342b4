"""Run folders as format 1 wrote them, trained on synthetic data. Never regenerate them."""

import shutil
from pathlib import Path

import pytest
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


def test_a_stored_network_starts_another(bars, tmp_path):
    earlier = shutil.copytree(FORMAT_1 / "network", tmp_path / "earlier")
    frozen = {"network.rounds": 1, "network.learning_rate": 1e-9}
    metrics = fedflock.train(bars, tmp_path / "run", set=frozen, init=earlier, trials=1, quiet=True)
    assert metrics.accuracy > 0.9
