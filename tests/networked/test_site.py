"""A site's limits, its bounded answers, and its own model."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from networked.harness import ONE_BACKBONE, PATIENCE
from synthetic import BACKBONES, NETWORK, SIZE, write_images
from wearables import write_recordings

import fedflock
from fedflock import FedflockError
from fedflock.data.splits import SplitPlan
from fedflock.features.backbones import Pass, Tap, load_backbone
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.pyramids import PyramidSource, load_pyramid
from fedflock.features.scenes import Frame
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote.letters import Noise, Question, Refusal
from fedflock.learners.census import CountSamples
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.head.requests import SumFeatures
from fedflock.learners.network.models import Architecture, build
from fedflock.learners.network.requests import Train
from fedflock.learners.scenes.decoder import DecoderShape
from fedflock.learners.scenes.requests import ScoreDecoder
from fedflock.learners.scenes.views import Views
from fedflock.progress import Progress
from fedflock.runs.holdings import Holdings
from fedflock.runs.networked import catalogue
from fedflock.runs.networked.limits import Holding
from fedflock.runs.networked.private import answer_bounded
from fedflock.settings import resolve

HOLDING = Holding(samples=1000, classes=3)
SHAPE = Architecture(model="small", width=4, dense=0, size=16, channels=3, classes=3)


def train_request():
    return Train(
        architecture=SHAPE,
        preprocessing=Preprocessing(size=16),
        cells=(0,),
        precision="float32",
        mirror=None,
        seed=(0,),
        epochs=1,
        batch_size=8,
        optimiser="sgd",
        rates=(5, 5),
        **dict.fromkeys(
            ["momentum", "weight_decay", "dropout", "augment", "label_smoothing", "pull"], 0
        ),
        arrays={"weights": Replica(build(SHAPE)).flat_weights(), "class_weights": np.ones(3, "f")},
    )


def features_request():
    layer = next(iter(load_backbone(BACKBONES[0], SIZE).layers))
    tap = Tap(source=Pass(backbone=BACKBONES[0]), layer=layer)
    return SumFeatures(
        preprocessing=Preprocessing(size=SIZE), taps=(tap,), cells=(0,), mirror=(1, 0, 2)
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"epochs": 500}, "policy"),
        ({"epochs": -1}, "request"),
        ({"preprocessing": {"size": 512}}, "policy"),
        ({"cells": [0, 0]}, "request"),
        ({"code": "print()"}, "request"),
        ({"architecture": dict(SHAPE) | {"model": "resnet152"}}, "model"),
        ({"architecture": dict(SHAPE) | {"model": "test_hf-hub:someone/else"}}, "model"),
        (
            {
                "architecture": dict(SHAPE)
                | {"model": "fed-hoer", "width": 512, "dense": 8192, "size": 256}
            },
            "request",
        ),
    ],
)
def test_a_request_past_the_limits_is_refused(change, reason):
    request, policy = train_request(), Policy(models=["test_*"])
    sound = Question.of(request)
    assert catalogue.admit(sound, request.arrays, policy, HOLDING).epochs == 1
    changed = Question(kind="Train", values=sound.values | change)
    with pytest.raises(Refusal) as refusal:
        catalogue.admit(changed, request.arrays, policy, HOLDING)
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("source", {"backbone": "resnet152"}, "policy.models"),
        ("source", {"finest": 16}, "does not fit its backbone"),
        ("architecture", {"maps": [[4096, 4096, 12]]}, "policy.max_batch_megabytes"),
        ("architecture", {"width": 512}, "do not fit the network"),
        ("architecture", {"classes": 1000}, "more labels"),
        ("views", {"count": 10**6}, "out of bounds"),
    ],
)
def test_a_scene_request_past_the_limits_is_refused(part, change, message):
    source = PyramidSource(backbone="none", frame=Frame(width=512, height=288), finest=8)
    shape = DecoderShape(task="objects", maps=load_pyramid(source).shapes, width=8, classes=3)
    views = Views(count=1, strength=0, mirror=False)
    request = ScoreDecoder(
        architecture=shape, source=source, views=views, cells=(0,), precision="auto"
    )
    sound, arrays = Question.of(request), {"weights": Replica(shape.build()).flat_weights()}
    assert catalogue.admit(sound, arrays, Policy(), HOLDING).source == source
    values = sound.values | {part: sound.values[part] | change}
    with pytest.raises(Refusal, match=message):
        catalogue.admit(Question(kind=sound.kind, values=values), arrays, Policy(), HOLDING)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"segnet": {"width": 512, "classes": 3}}, "do not fit the network"),
        ({"head": {"inputs": 10**6, "width": 4096, "classes": 3}}, "do not fit the network"),
        ({"description": {"backbone": "vgg19", "patch": 32, "textures": True}}, "policy.models"),
        ({"description": {"backbone": "none", "patch": 512, "textures": True}}, "policy.max_size"),
    ],
)
def test_a_pipeline_request_past_the_limits_is_refused(change, message):
    frame, change = {"width": 32, "height": 32}, dict(change)
    design = {"task": "masks", "segnet": frame, "description": change.pop("description", None)}
    values = {"design": design, "preprocessing": frame, "cells": [0]} | change
    with pytest.raises(Refusal, match=message):
        catalogue.admit(Question(kind="ScorePipeline", values=values), {}, Policy(), HOLDING)


@pytest.mark.parametrize(("kind", "may_train"), [("Path", True), ("Train", False)])
def test_only_listed_requests_that_fit_the_role_are_answered(kind, may_train):
    with pytest.raises(Refusal):
        catalogue.admit(
            Question(kind=kind, values={}), {}, Policy(), HOLDING._replace(may_train=may_train)
        )


def test_a_backbone_that_cannot_be_made_is_one_sentence():
    question = Question.of(CountSamples(cells=(0,)))
    tap = {"source": {"backbone": "no_such_model"}, "layer": "x"}
    values = question.values | {"preprocessing": {"size": 32}, "taps": [tap]}
    with pytest.raises(FedflockError, match=r"^There is no timm model called 'no_such_model'"):
        catalogue.admit(
            Question(kind="SumFeatures", values=values), {}, Policy(models=["*"]), HOLDING
        )


@pytest.mark.parametrize(
    "make_request", [lambda: CountSamples(cells=(0,)), features_request, train_request]
)
def test_nobody_moves_a_bounded_answer_by_more_than_its_bound(
    bars, untrained_backbones, make_request
):
    settings = resolve(None, {"device": "cpu"})
    holdings = Holdings(bars, settings, Progress(quiet=True))
    site = holdings.as_one_site(
        settings, SplitPlan(by="subject", folds=1), holdings.overview.labels
    )
    request, noise = make_request(), Noise(multiplier=1, clip=0.01, images_per_person=5)
    whole = answer_bounded(request, site, noise)
    assert len(whole.people) == 6
    for person in range(6):
        others = answer_bounded(
            request, replace(site, rows=site.rows[site.people != person]), noise
        )
        for name, bound in whole.bounds.items():
            assert 0 < np.linalg.norm(whole.arrays[name] - others.arrays[name]) <= 1.001 * bound


@pytest.mark.parametrize(
    "settings",
    [ONE_BACKBONE | {"folds": 3}, NETWORK | {"search.method": "none", "network.rounds": 10}],
    ids=["head", "network"],
)
def test_a_site_keeps_a_personal_model_only_where_it_tests_better(deployment, tmp_path, settings):
    # This small site calls left what the others call right.
    contrary = write_images(tmp_path / "contrary", people=5, each=3, seed=7)
    for old, new in (("left", "swap"), ("right", "left"), ("swap", "right")):
        shutil.move(contrary / old, contrary / new)
    sites = [
        deployment.join("a", "--out", tmp_path / "a"),
        deployment.join("b"),
        deployment.join("c", "--out", tmp_path / "c", data=contrary),
    ]
    deployment.serve(tmp_path / "run", settings)
    assert [site.wait(PATIENCE) for site in sites] == [0, 0, 0]

    choices = {site: json.loads((tmp_path / site / "choice.json").read_text()) for site in "ac"}
    assert (choices["a"]["kept"], choices["c"]["kept"]) == ("federated", "personal")
    assert fedflock.evaluate(tmp_path / "c", contrary).accuracy > 0.9
    assert fedflock.evaluate(tmp_path / "run", contrary).accuracy < 0.6
    kept, shared = (fedflock.evaluate(tmp_path / run, contrary) for run in ("a", "run"))
    assert kept.log_loss == pytest.approx(shared.log_loss, rel=1e-3)


def test_sites_may_spell_labels_differently_or_lack_some(deployment, tmp_path):
    spelt = shutil.copytree(deployment.data / "c", tmp_path / "spelt")
    shutil.move(spelt / "left", spelt / "LEFT")
    shutil.move(spelt / "up", spelt / "upwards")
    shutil.rmtree(spelt / "right")
    for site in "ab":
        deployment.join(site)
    deployment.join("c", data=spelt)
    settings = ONE_BACKBONE | {"folds": 3, "data.label_map": {"Upwards": "up"}}
    metrics = deployment.serve(tmp_path / "run", settings)
    assert {each.label: each.samples for each in metrics.classes} == {
        "left": 60,
        "right": 40,
        "up": 60,
    }
    assert metrics.accuracy > 0.9


def test_a_site_with_signals_keeps_a_personal_forest(deployment, tmp_path):
    # At site c, tension lowers what it raises elsewhere.
    effects = {"a": 1, "b": 1, "c": -1}
    for number, (site, effect) in enumerate(effects.items()):
        data = write_recordings(tmp_path / f"{site}-data", 3, first=3 * number, effect=effect)
        process = deployment.join(site, "--out", tmp_path / site, data=data)
    settings = {"forest.trees": 8, "forest.depth": 2, "folds": 3, "search.method": "none"}
    assert deployment.serve(tmp_path / "run", settings).data.task == "signals"
    assert process.wait(PATIENCE) == 0

    assert json.loads((tmp_path / "c" / "choice.json").read_text())["kept"] == "personal"
    own, shared = (fedflock.evaluate(tmp_path / run, data).accuracy for run in ("c", "run"))
    assert own > shared > 0.5


def test_sites_with_different_kinds_of_data_are_named(deployment, tmp_path):
    for site in "ab":
        deployment.join(site)
    deployment.join("c", data=write_recordings(tmp_path / "signals", 3))
    with pytest.raises(FedflockError, match="b has images, c has signals"):
        deployment.serve(tmp_path / "run", {})
