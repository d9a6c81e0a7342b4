"""Each learner gives the same result over each carrier, and works with each privacy option."""

import importlib
import pkgutil
import shutil
import signal
from typing import get_args

import numpy as np
import pytest
from networked.harness import COLUMNS, ONE_BACKBONE, PATIENCE, wait_until, write_scene_sites
from PIL import Image
from scenes import VOID, write_masks
from synthetic import BACKBONES, HEAD, NETWORK, SIZE

import fedflock
import fedflock.learners
from fedflock.federation.seam import Request
from fedflock.runs.networked.catalogue import REQUESTS
from fedflock.runs.networked.personal.choice import ADAPTERS
from fedflock.settings import Settings

# Rounding grows with every step of training, and fastest in half precision.
STEADY = {"network.threads": 1, "network.precision": "float32", "network.optimiser": "sgd"}
DECODER = STEADY | {
    "scene.backbone": "none",
    "scene.width": 96,
    "scene.height": 64,
    "scene.views": 2,
    "network.width": 16,
    "network.rounds": 4,
    "network.learning_rate": 0.05,
    "search.method": "none",
    "alone": 0,
}
SEGMENTER = DECODER | {
    "network.optimiser": "adamw",
    "network.learning_rate": 0.03,
    "network.rounds": 8,
}
PIPELINE = STEADY | {
    "learner": "pipeline",
    "server.strategy": "caviar",
    "network.width": 4,
    "network.rounds": 2,
    "pipeline.backbone": BACKBONES[0],
    "pipeline.patch": SIZE,
    "pipeline.textures": False,
    "pipeline.head_width": 8,
    "pipeline.head_rounds": 2,
    "pipeline.iterations": 1,
}
CLASSIFIERS = {
    "head": HEAD | {"folds": 3},
    "network": NETWORK | STEADY,
    "forest": {"forest.trees": 8, "forest.depth": 3, "folds": 3, "search.method": "none"},
}
LEARNERS = CLASSIFIERS | {"detector": DECODER, "segmenter": SEGMENTER, "pipeline": PIPELINE}
MODES = ("masked", "inspected")
SHORT_NETWORK = LEARNERS["network"] | {"search.method": "none", "alone": 0}


def predictions(run, data):
    paths = [data / "all.csv"] if (data / "all.csv").exists() else sorted(data.rglob("0.png"))
    rows = fedflock.predict(run, paths, quiet=True)
    return [row.label for row in rows], np.array([row.confidence for row in rows])


def test_the_contract_covers_every_learner():
    named, _auto = get_args(Settings.model_fields["learner"].annotation)
    assert set(get_args(named)) == set(LEARNERS)
    assert ADAPTERS.keys() <= REQUESTS.keys()
    assert len(ADAPTERS) == len(LEARNERS) - 1  # Detectors and segmenters share theirs.


def test_sites_know_every_request_of_every_learner():
    for module in pkgutil.walk_packages(fedflock.learners.__path__, "fedflock.learners."):
        importlib.import_module(module.name)

    def descendants(kind):
        return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}

    requests = {
        kind
        for kind in descendants(Request)
        if kind.__module__.startswith("fedflock.") and not kind.__abstractmethods__
    }
    assert {kind.__name__: kind.__module__ for kind in requests} == {
        name: kind.module for name, kind in REQUESTS.items()
    }
    assert all({"cells", "cell"} & set(kind.model_fields) for kind in requests)


@pytest.mark.parametrize(
    ("learner", "more"),
    [
        *((learner, {"federation.mode": mode}) for learner in CLASSIFIERS for mode in MODES),
        ("forest", {"federation.mode": "inspected", "forest.pooled": True}),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else value,
)
def test_real_sites_give_the_local_result(request, learner, more, tmp_path):
    settings, mode = LEARNERS[learner] | more, more["federation.mode"]
    if learner == "forest":
        sites = request.getfixturevalue("standing_tables")
        data, reading = sites.data / "all.csv", COLUMNS | {"data.site_column": "Where"}
    else:
        sites = request.getfixturevalue("standing")
        data, reading = sites.data, {"data.layout": "{site}/{label}/{subject}/*"}
    expected = fedflock.train(data, tmp_path / "local", set=settings | reading, quiet=True)
    metrics = sites.serve(tmp_path / "real", settings)

    assert metrics.confusion == expected.confusion
    assert metrics.search.chosen == expected.search.chosen
    assert metrics.log_loss == pytest.approx(expected.log_loss, abs=2e-3)
    real, local = (predictions(tmp_path / run, sites.data) for run in ("real", "local"))
    assert real[0] == local[0]
    np.testing.assert_allclose(real[1], local[1], atol=2e-3)
    assert metrics.sites == (expected.sites if mode == "inspected" else [])
    assert (metrics.federation.mode, metrics.federation.absences) == (mode, [])
    assert not metrics.unseen_people


@pytest.mark.parametrize(
    "settings", [DECODER | {"server.strategy": "caviar"}, PIPELINE], ids=["detector", "pipeline"]
)
def test_real_sites_give_the_local_boxes(standing_objects, settings, tmp_path):
    data = standing_objects.data
    expected = fedflock.train(data, tmp_path / "local", set=settings, quiet=True)
    metrics = standing_objects.serve(tmp_path / "real", settings)

    assert (metrics.objects, metrics.threshold) == (expected.objects, expected.threshold)
    assert metrics.map50 == pytest.approx(expected.map50, abs=1e-3)
    assert (metrics.federation.mode, metrics.federation.absences) == ("masked", [])
    real, local = (fedflock.predict(tmp_path / run, data / "a") for run in ("real", "local"))
    assert real
    assert [box[:2] for box in real] == [box[:2] for box in local]
    np.testing.assert_allclose([box[2:] for box in real], [box[2:] for box in local], atol=0.01)


def test_sites_with_other_mask_values_and_names_give_the_local_masks(deployment, tmp_path):
    data = write_scene_sites(tmp_path / "data", write_masks)
    shutil.rmtree(data / "c")
    for path in data.glob("b/masks/*"):  # Site b never saw a disc.
        mask = np.array(Image.open(path))
        Image.fromarray(np.where(mask == 2, np.uint8(VOID), mask)).save(path)
    own = shutil.copytree(data / "b", tmp_path / "own")
    (own / "classes.txt").write_text("Wedge\nbrick\nbackground")
    own_values = np.array([2, 1, VOID, 0] + [VOID] * 252, np.uint8)
    for path in own.glob("masks/*"):
        Image.fromarray(own_values[Image.open(path)]).save(path)
    deployment.join("a", data=data / "a")
    keeper = deployment.join("b", "--out", tmp_path / "kept", data=own)
    expected = fedflock.train(data, tmp_path / "local", set=SEGMENTER, quiet=True)
    sites = {"federation.train": "a,b", "data.label_map.brick": "block"}
    metrics = deployment.serve(tmp_path / "real", SEGMENTER | sites)
    assert keeper.wait(PATIENCE) == 0

    assert metrics.mean_iou == pytest.approx(expected.mean_iou, abs=0.02)
    assert metrics.mean_iou > 0.27  # Background everywhere would give 0.22.
    image = np.array(Image.open(data / "a" / "images" / "0000.png"))
    real, local, kept = (fedflock.load(tmp_path / run) for run in ("real", "local", "kept"))
    assert np.mean(real(image) == local(image)) > 0.98
    assert (real.card.values, kept.card.values) == ([0, 1, 2, 3], [2, 1, 3, 0])
    assert fedflock.evaluate(tmp_path / "kept", own).mean_iou > 0.35


def test_a_detector_is_tested_at_an_evaluation_site_and_refuses_noise(standing_objects, tmp_path):
    with pytest.raises(fedflock.FedflockError, match="detector learner has no differential"):
        standing_objects.serve(tmp_path / "noisy", DECODER | {"privacy.epsilon": 8})
    before = len(standing_objects.audit("c"))
    metrics = standing_objects.serve(tmp_path / "run", DECODER | {"federation.evaluate": "c"})

    asked = {entry.get("request") for entry in standing_objects.audit("c")[before:]} - {None}
    assert asked == {"CountSamples", "ScoreDecoder"}
    scores = fedflock.evaluate(tmp_path / "run", standing_objects.data / "c")
    assert (scores.samples, scores.objects) == (metrics.samples, metrics.objects)
    assert scores.map50 == pytest.approx(metrics.map50, abs=0.02)


def test_a_killed_coordinator_resumes_to_the_same_model(standing, tmp_path):
    settings = LEARNERS["network"]
    standing.serve(tmp_path / "whole", settings)

    process = standing.start_serving(tmp_path / "cut", settings)
    wait_until(lambda: len(list((tmp_path / "cut" / "state").glob("trial-*"))) >= 2)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    metrics = fedflock.serve(standing.coordinator, tmp_path / "cut", resume=True)

    assert metrics.cost.resumed
    models = [(tmp_path / run / "model.onnx").read_bytes() for run in ("whole", "cut")]
    assert models[0] == models[1]


@pytest.mark.parametrize("settings", [ONE_BACKBONE, SHORT_NETWORK], ids=["head", "network"])
def test_noise_stays_within_its_budget_and_is_reported(standing, settings, tmp_path):
    metrics = standing.serve(tmp_path, settings | {"privacy.epsilon": 8, "folds": 3})

    spent = metrics.federation.privacy
    assert 4 < spent.epsilon <= 8
    assert f"ε = {spent.epsilon:.2f} of 8" in (tmp_path / "report.html").read_text()
    assert np.isfinite(predictions(tmp_path, standing.data)[1]).all()
    assert not list((tmp_path / "state").glob("trial-*"))


@pytest.mark.parametrize("settings", [ONE_BACKBONE, SHORT_NETWORK], ids=["head", "network"])
def test_an_evaluation_site_is_tested_on_and_never_trained_on(standing, settings, tmp_path):
    before = len(standing.audit("c"))
    metrics = standing.serve(tmp_path, settings | {"federation.evaluate": "c"})

    assert (metrics.federation.training, metrics.federation.evaluating) == (["a", "b"], ["c"])
    assert (metrics.samples, metrics.data.training) == (60, 120)
    asked = {entry.get("request") for entry in standing.audit("c")[before:]} - {None}
    assert asked
    assert not any(REQUESTS[name].trains for name in asked)


def test_a_median_of_compressed_updates_learns_with_less_traffic(standing, tmp_path):
    plain = SHORT_NETWORK | {"federation.mode": "inspected", "network.rounds": 15}
    robust = plain | {"server.aggregate": "median", "federation.compression": "int8"}
    full, small = standing.serve(tmp_path / "1", plain), standing.serve(tmp_path / "2", robust)

    assert small.accuracy > 0.9
    assert small.cost.bytes_from_sites < 0.5 * full.cost.bytes_from_sites
