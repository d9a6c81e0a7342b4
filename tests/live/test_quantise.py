import json
import shutil

import numpy as np
import pytest
from live.live_examples import COLOURS, colour_model, plain
from live.scene_examples import tile_detector, tile_segmenter, write_boards
from PIL import Image
from synthetic import run_command

import fedflock
from fedflock.inference import quantisation
from fedflock.inference.pairing import most_points_lost
from fedflock.metrics.jackknife import gain_between


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """The test part is labelled wrongly, so any use of it would show."""
    root = tmp_path_factory.mktemp("colours")
    for part, count, shift in (("train", 20, 0), ("val", 70, 0), ("test", 5, 1)):
        for place, label in enumerate(COLOURS):
            (root / part / label).mkdir(parents=True)
            for number in range(count):
                image = Image.fromarray(plain(COLOURS[place - shift]) - number % 50)
                image.save(root / part / label / f"{number}.png")
    return root


@pytest.fixture
def model(tmp_path):
    return colour_model(tmp_path / "model.onnx", COLOURS)


def pretend_times(monkeypatch, *milliseconds):
    monkeypatch.setattr(quantisation, "_milliseconds", lambda *_: milliseconds)


def test_a_quicker_model_that_is_as_accurate_is_kept(model, colours, monkeypatch):
    pretend_times(monkeypatch, 2, 1)
    original = model.read_bytes()
    result = fedflock.quantise(model.parent, colours)
    assert (result.kept, result.path) == (True, str(model.with_name("model.int8.onnx")))
    assert (result.images, result.original.accuracy, result.int8.accuracy) == (210, 1, 1)
    assert model.read_bytes() == original
    assert fedflock.load(result.path).card == fedflock.load(model).card
    assert fedflock.evaluate(result.path, colours / "val").accuracy == 1
    with pytest.raises(fedflock.FedflockError, match="is taken"):
        fedflock.quantise(model, colours)
    with pytest.raises(fedflock.FedflockError, match="int8 already"):
        fedflock.quantise(result.path, colours)


def test_one_that_is_no_quicker_is_not(model, colours, monkeypatch):
    pretend_times(monkeypatch, 1, 0.95)
    assert "not clearly quicker" in fedflock.quantise(model, colours).reason
    assert list(model.parent.iterdir()) == [model]


def test_one_that_loses_accuracy_is_not(model, colours, monkeypatch, tmp_path):
    # Ranges that are set on black images clip every colour.
    data = shutil.copytree(colours, tmp_path / "data")
    for path in data.glob("train/*/*.png"):
        Image.new("RGB", (8, 8), (1, 1, 1)).save(path)
    pretend_times(monkeypatch, 2, 1)
    result = fedflock.quantise(model, data)
    assert (result.kept, result.path) == (False, None)
    assert result.int8.accuracy < 0.5 < result.original.accuracy
    assert not list(tmp_path.glob("*int8*"))


def test_the_command_reports_what_it_measured_and_doubts_few_images(model, colours):
    done = run_command("quantise", model, colours / "train")
    result = json.loads(done.stdout)
    assert (done.returncode, result["kept"], result["agreement"]) == (0, False, 1)
    assert result["int8"]["milliseconds"] > 0
    assert "more images would tell" in done.stderr


@pytest.mark.parametrize(
    ("make", "task", "figure"),
    [(tile_detector, "objects", 2 / 3), (tile_segmenter, "masks", 17 / 24)],
)
def test_scene_models_are_held_to_their_own_measure(make, task, figure, monkeypatch, tmp_path):
    pretend_times(monkeypatch, 2, 1)
    data = write_boards(tmp_path / "data", task, images=20)
    result = fedflock.quantise(make(tmp_path / "model.onnx"), data)
    assert (result.kept, result.images, result.most_points_lost) == (True, 16, 0)
    assert (
        result.int8.accuracy == fedflock.evaluate(result.path, data).figure == pytest.approx(figure)
    )


def test_the_jackknife_gives_a_means_standard_error():
    gains = np.array([1.0, 2, 4, 9])
    before, after = ([{"sum": value, "n": 1} for value in each] for each in (0 * gains, gains))
    gain = gain_between(before, after, lambda total: total["sum"] / total["n"])
    assert gain == pytest.approx((4, gains.std(ddof=1) / 2))


def test_too_little_data_is_refused(model, colours):
    with pytest.raises(fedflock.FedflockError, match="at least 20"):
        fedflock.quantise(model, colours / "test")


def test_the_bound_covers_the_true_loss():
    rng = np.random.default_rng(0)
    draws = rng.random((2000, 500))
    bounds = [most_points_lost(draw < 0.8, (draw > 0.03) & (draw < 0.81)) for draw in draws]
    assert np.mean(np.array(bounds) >= 2) == pytest.approx(0.95, abs=0.02)
