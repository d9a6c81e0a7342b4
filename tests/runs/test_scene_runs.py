"""Detectors and segmenters, from synthetic files to the exported model."""

import shutil

import pytest
from scenes import CLASSES, write_masks, write_objects

import fedflock
from fedflock.errors import FedflockError
from fedflock.learners.scenes.requests import TrainDecoder
from fedflock.learners.scenes.trainee import DecoderTrainee

TINY = {
    "scene.backbone": "none",
    "scene.width": 96,
    "scene.height": 64,
    "scene.views": 2,
    "network.width": 16,
    "network.rounds": 12,
    "network.learning_rate": 0.01,
    "network.precision": "float32",
    "alone": 0,
}


def train(data, out, changes=(), **options):
    options = {"search": "none", "quiet": True} | options
    return fedflock.train(data, out, set=TINY | dict(changes), **options)


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    return write_objects(tmp_path_factory.mktemp("boxes"), images=120)


@pytest.fixture(scope="module")
def detector(boxes, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "detector"
    return run, train(boxes, run)


def test_a_detector_finds_shapes_in_new_images(detector, tmp_path):
    run, metrics = detector
    assert (metrics.learner, metrics.data.sites) == ("detector", 3)
    assert metrics.map50 > 0.7
    fresh = write_objects(tmp_path, images=30, sites=0, size=(192, 128), seed=1)
    assert fedflock.evaluate(run, fresh, quiet=True).map50 > 0.7


def test_the_round_kept_has_the_best_boxes_whatever_the_loss(boxes, tmp_path, monkeypatch):
    validate = DecoderTrainee.validate

    def with_rising_loss(trainee, weights, seed):
        return validate(trainee, weights, seed)._replace(loss=seed[-1])

    monkeypatch.setattr(DecoderTrainee, "validate", with_rising_loss)
    metrics = train(boxes, tmp_path / "run", {"network.rounds": 6})
    first, last = (point.validation_accuracy for point in metrics.curve)
    assert metrics.search.validation_accuracy == pytest.approx(last)
    assert last > first


def test_the_figure_is_that_of_the_exported_segmenter(tmp_path):
    data = tmp_path / "data"
    write_masks(data / "train", sites=0)
    write_masks(data / "test", images=12, sites=0, seed=1)
    metrics = train(data, tmp_path / "run", {"network.rounds": 20})
    assert metrics.learner == "segmenter"
    assert metrics.mean_iou > 0.6
    again = fedflock.evaluate(tmp_path / "run", data, quiet=True)
    assert again.mean_iou == pytest.approx(metrics.mean_iou, abs=2e-3)


def test_an_interrupted_search_resumes_to_the_same_model(boxes, tmp_path, monkeypatch):
    short = {"network.rounds": 3, "network.learning_rate": "auto", "server.strategy": "caviar"}
    short |= {"network.local_epochs": 0.2}
    options = {"search": "random", "trials": 3}
    whole = train(boxes, tmp_path / "whole", short, **options)
    answer, calls = TrainDecoder.answer, iter(range(1000))

    def interrupt(request, site):
        if not request.most_steps and next(calls) == 8:
            raise KeyboardInterrupt
        return answer(request, site)

    monkeypatch.setattr(TrainDecoder, "answer", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(boxes, tmp_path / "run", short, **options)
    resumed = train(boxes, tmp_path / "run", short, resume=True, **options)
    assert len(whole.search.trials) == 3
    assert (resumed.search, resumed.curve) == (whole.search, whole.curve)


def test_init_keeps_what_was_learnt_when_a_label_goes(detector, boxes, tmp_path):
    changes = {"network.rounds": 1, "network.learning_rate": 1e-5, "data.label_map.block": ""}
    metrics = train(boxes, tmp_path / "run", changes, init=detector[0])
    assert metrics.data.labels == list(CLASSES[1:])
    assert metrics.map50 > 0.6


def test_one_label_is_enough_and_sites_alone_are_scored(boxes, tmp_path):
    one = {f"data.label_map.{label}": "shape" for label in CLASSES}
    metrics = train(boxes, tmp_path / "run", one | {"network.rounds": 2, "alone": 1})
    assert metrics.data.labels == ["shape"]
    assert [site.alone is not None for site in metrics.sites] == [True] * 3


def test_images_without_any_box_are_refused(boxes, tmp_path):
    for labels in shutil.copytree(boxes, tmp_path / "data").glob("*/labels/*"):
        labels.write_text("")
    with pytest.raises(FedflockError, match="box"):
        train(tmp_path / "data", tmp_path / "run")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"learner": "head"}, "boxes, which the head learner does not take"),
        ({"network.model": "resnet18"}, "set scene.backbone"),
        ({"scene.width": 100}, "multiple of 32"),
        ({"scene.backbone": "mobilenetv33"}, "mobilenetv33"),
        ({"search.space": {"network.augment": [0.5, 1]}}, "not tunable"),
    ],
)
def test_settings_that_cannot_work_are_named(boxes, tmp_path, changes, cause):
    with pytest.raises(FedflockError, match=cause):
        train(boxes, tmp_path / "run", changes)
