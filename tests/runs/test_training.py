"""Whole runs from Python. What both learners promise is tested on both."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from synthetic import HEAD, NETWORK, outcome, write_images

import fedflock
from fedflock.learners.network import models
from fedflock.learners.network.requests import Train

pytestmark = pytest.mark.usefixtures("untrained_backbones")


def train(data, out, settings, **options):
    return fedflock.train(data, out, set=settings, quiet=True, **options)


def model_of(run):
    return (run / "model.onnx").read_bytes()


@pytest.fixture(scope="module", params=[HEAD, NETWORK], ids=["head", "network"])
def finished(request, bars, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished") / "run"
    return run, train(bars, run, request.param), request.param


def test_it_learns_and_says_on_whom(finished):
    run, metrics, _ = finished
    assert metrics.accuracy > 0.9
    assert metrics.unseen_people
    assert metrics.protocol.startswith("unseen people")
    assert metrics.baseline.samples == sum(site.samples for site in metrics.sites)
    assert json.loads((run / "metrics.json").read_text())["accuracy"] == metrics.accuracy


def test_the_model_file_alone_labels_new_people(finished, tmp_path):
    model = shutil.copy(finished[0] / "model.onnx", tmp_path)
    others = write_images(tmp_path / "others", people=2, seed=1)
    rows = fedflock.predict(model, others, quiet=True)
    right = np.mean([f"/{row.label}/" in row.path for row in rows])
    assert len(rows) == 48
    assert right == fedflock.evaluate(model, others, quiet=True).accuracy > 0.9


def test_its_settings_repeat_it_on_any_number_of_workers(finished, bars, tmp_path):
    run, metrics, _ = finished
    again = train(bars, tmp_path, {"workers": 1}, recipe=run / "settings.toml")
    assert outcome(again) == outcome(metrics)
    assert model_of(tmp_path) == model_of(run)


def test_a_run_is_never_overwritten(finished, bars, tmp_path):
    run, metrics, settings = finished
    with pytest.raises(fedflock.FedflockError, match="already holds a run"):
        train(bars, run, settings)
    with pytest.raises(fedflock.FedflockError, match="has seed = 0"):
        train(bars, run, settings, seed=1, resume=True)
    assert train(bars, run, settings, resume=True) == metrics
    with pytest.raises(fedflock.FedflockError, match="data has changed"):
        train(write_images(tmp_path, seed=9), run, settings, resume=True)


def test_test_data_changes_the_figure_and_nothing_else(finished, tmp_path):
    runs = []
    for name, labels in [("true", ["left", "right"]), ("swapped", ["right", "left"])]:
        write_images(tmp_path / name / "train", people=4)
        held_out = write_images(tmp_path / f"{name}-held-out", people=1, seed=len(name))
        for label, given in zip(["left", "right"], labels, strict=True):
            shutil.move(held_out / label / "p0", tmp_path / name / "test" / given / "new")
        runs.append(train(tmp_path / name, tmp_path / f"{name}-run", finished[2]))
    assert runs[0].accuracy > 0.8 > 0.2 > runs[1].accuracy
    assert runs[0].notes == ["No test image has the label up."]
    assert runs[0].search == runs[1].search
    assert model_of(tmp_path / "true-run") == model_of(tmp_path / "swapped-run")
    scored = fedflock.evaluate(tmp_path / "true-run", tmp_path / "true", quiet=True)
    assert scored.confusion == runs[0].confusion
    assert scored.log_loss == pytest.approx(runs[0].log_loss, abs=1e-3)


def test_init_does_not_claim_people_whom_the_earlier_run_saw(finished, bars, tmp_path):
    metrics = train(bars, tmp_path, finished[2], init=finished[0], seed=1, search="none")
    assert not metrics.unseen_people
    assert "may have seen" in metrics.protocol


def test_init_continues_from_the_earlier_weights(bars, tmp_path):
    train(bars, tmp_path / "first", NETWORK, search="none")
    frozen = {"network.rounds": 1, "network.learning_rate": 1e-9}
    assert train(bars, tmp_path / "next", frozen, init=tmp_path / "first", trials=1).accuracy > 0.9


def test_the_head_is_the_same_on_any_number_of_sites(bars, tmp_path):
    one, *others = (train(bars, tmp_path / str(n), HEAD, sites=n, folds=3) for n in (1, 3, 40))
    for other in others:
        assert other.confusion == one.confusion
        assert other.log_loss == pytest.approx(one.log_loss, abs=1e-3)


@pytest.mark.parametrize("strategy", ["fedavg", "fedprox", "fedadam", "fedyogi"])
def test_strategies_train_batch_normalised_networks(strategy, bars, tmp_path):
    settings = {"server.strategy": strategy, "server.fraction": 0.67, "network.rounds": 14}
    assert train(bars, tmp_path, NETWORK | settings | {"alone": 0}, trials=1).accuracy > 0.9


def test_a_timm_model_trains(bars, tmp_path):
    settings = {"network.model": "test_resnet", "network.pretrained": False, "image.size": 32}
    settings |= {"network.learning_rate": 0.003, "network.rounds": 10, "alone": 0}
    assert train(bars, tmp_path, NETWORK | settings, search="none").accuracy > 0.8


def test_a_model_of_ones_own_plugs_in(bars, tmp_path, monkeypatch):
    from torch import nn

    def linear(shape):
        return nn.Sequential(nn.Flatten(), nn.Linear(shape.channels * shape.size**2, 16))

    monkeypatch.setitem(models.MODELS, "linear", linear)
    metrics = train(bars, tmp_path, NETWORK | {"network.model": "linear"}, search="none")
    assert "linear network (12,355 weights)" in metrics.model


def test_a_diverging_trial_fails_alone(bars, tmp_path):
    space = {"search.space.network.learning_rate": [1e30, 0.03], "network.optimiser": "sgd"}
    metrics = train(bars, tmp_path, NETWORK | space, search="grid")
    assert metrics.search.chosen == {"network.learning_rate": 0.03}
    assert metrics.notes == ["Trials that diverged: 1."]


def test_a_trial_out_of_memory_fails_alone(bars, tmp_path, monkeypatch):
    answer = Train.answer

    def limited(request, site):
        if request.batch_size > 8:
            raise MemoryError
        return answer(request, site)

    monkeypatch.setattr(Train, "answer", limited)
    metrics = train(bars, tmp_path, NETWORK | {"search.space.network.batch_size": [64, 8]})
    assert metrics.search.chosen == {"network.batch_size": 8}
    assert metrics.notes == ["Trials that ran out of memory: 1."]


def test_the_same_command_resumes(bars, tmp_path):
    settings = NETWORK | {"search.space.network.augment": {"low": 0.1, "high": 1.0}}
    assert train(bars, tmp_path, settings) == train(bars, tmp_path, settings, resume=True)


def test_held_out_sites_have_no_baseline(bars, tmp_path):
    metrics = train(bars, tmp_path, HEAD, layout="{label}/{site}/*", split="site", folds=3)
    assert (metrics.protocol, metrics.baseline) == ("unseen sites, 3 nested folds", None)


def test_a_tight_budget_drops_the_baseline_rather_than_shorten_it(bars, tmp_path):
    metrics = train(bars, tmp_path, NETWORK | {"network.rounds": 50_000}, budget=3)
    assert metrics.baseline is None
    assert metrics.curve[-1].round < 50_000


def test_early_stopping(bars, tmp_path):
    settings = {"network.learning_rate": 1e-12, "network.patience": 2, "network.rounds": 50}
    assert len(train(bars, tmp_path, NETWORK | settings, search="none").curve) < 20


def test_the_size_penalty_prefers_the_smaller_network(bars, tmp_path):
    settings = {"search.space.network.width": [16, 4], "search.size_weight": 0.9}
    assert train(bars, tmp_path, NETWORK | settings).search.chosen == {"network.width": 4}


def test_fed_hoer_searches_at_each_site(bars, tmp_path):
    scale = {"image.size": 16, "network.width": 4, "network.local_epochs": 1, "network.rounds": 2}
    metrics = train(bars, tmp_path, scale, recipe="fed-hoer", trials=2)
    assert len(metrics.search.trials) == 3 * 2
    assert 150 <= metrics.search.chosen["network.dense"] <= 250
    assert metrics.preprocessing.grey


def test_exam_pose_trains_each_of_its_nine_points_once(bars, tmp_path):
    scale = {"image.size": 16, "network.model": "small", "network.width": 4, "network.rounds": 1}
    metrics = train(bars, tmp_path, scale, recipe="exam-pose", trials=800)
    assert len({repr(trial.point) for trial in metrics.search.trials}) == 9
    assert len(metrics.search.trials) == 9


def test_unreadable_images_are_counted(bars, tmp_path):
    data = shutil.copytree(bars, tmp_path / "data")
    (data / "up" / "p0" / "broken.png").write_bytes(b"broken")
    Image.open(data / "up" / "p0" / "0.png").save(data / "up" / "p0" / "copy.bmp")
    seen = fedflock.inspect(data, quiet=True)
    assert (seen.samples, seen.duplicates) == (145, 1)
    assert [entry.name for entry in seen.skipped] == ["up/p0/broken.png"]
