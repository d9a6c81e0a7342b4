from dataclasses import replace

import numpy as np
import pytest
import torch
from synthetic import LABELS

from fedflock.data.splits import SplitPlan
from fedflock.errors import FedflockError
from fedflock.features.preprocessing import Preprocessing
from fedflock.federation.seam import add_up
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.mirroring import mirrored_labels
from fedflock.learners.network.augmentation import augment
from fedflock.learners.network.models import Architecture, build
from fedflock.learners.network.requests import MeasureStatistics, Train
from fedflock.progress import Progress
from fedflock.runs.holdings import Holdings
from fedflock.settings import Settings

SHAPE = Architecture(model="small", width=4, dense=0, size=16, channels=3, classes=3)
COMMON = {
    "architecture": SHAPE,
    "preprocessing": Preprocessing(size=16),
    "cells": (0,),
    "precision": "float32",
    "mirror": None,
    "seed": (0,),
}


@pytest.fixture(scope="module")
def site(bars):
    holdings = Holdings(bars, Settings(), Progress(quiet=True))
    return holdings.as_one_site(Settings(device="cpu"), SplitPlan(by="sample", folds=1), LABELS)


def train(site, **changes):
    fields = dict.fromkeys(["momentum", "weight_decay", "dropout", "augment", "pull"], 0)
    fields |= {"epochs": 1, "batch_size": 1000, "optimiser": "sgd", "rates": (0.1, 0.1)}
    arrays = {"weights": Replica(build(SHAPE)).flat_weights(), "class_weights": np.ones(3, "f")}
    request = Train(**COMMON, **fields | changes, label_smoothing=0, arrays=arrays)
    reply = request.answer(site)
    return reply["update"] / max(reply["samples"], 1)


def all_images(site):
    pixels = site.store.view(COMMON["preprocessing"]).pixels
    return torch.tensor(pixels).permute(0, 3, 1, 2).float()


@pytest.mark.parametrize(("name", "kind"), [("sgd", torch.optim.SGD), ("adam", torch.optim.Adam)])
def test_local_steps_equal_plain_pytorch(site, name, kind):
    model = build(SHAPE).train()
    options = {"momentum": 0.9} if name == "sgd" else {"eps": 1e-7}
    optimiser = kind(model.parameters(), lr=0.01, **options)
    for _ in range(3):
        optimiser.zero_grad()
        logits = model(all_images(site))
        torch.nn.functional.cross_entropy(logits, torch.tensor(site.labels)).backward()
        optimiser.step()
    expected = Replica(model).flat_weights() - Replica(build(SHAPE)).flat_weights()
    update = train(site, optimiser=name, epochs=3, momentum=0.9, rates=(0.01, 0.01))
    np.testing.assert_allclose(update, expected, atol=2e-4)


def test_fedprox_pulls_the_second_step_back_by_the_first(site):
    first = train(site)
    difference = train(site, epochs=2, pull=2.0) - train(site, epochs=2)
    np.testing.assert_allclose(difference, -0.1 * 2.0 * first, atol=1e-6)


def test_a_warm_replica_remembers_nothing(site):
    before = train(site, optimiser="muon", batch_size=16, augment=1, dropout=0.3)
    train(site, rates=(1e30, 1e30), epochs=3)
    assert (train(site, optimiser="muon", batch_size=16, augment=1, dropout=0.3) == before).all()


def test_sites_of_one_sample_or_none(site):
    assert np.isfinite(train(replace(site, rows=site.rows[:1]))).all()
    assert not train(replace(site, rows=site.rows[:0])).any()


def test_batch_statistics_are_those_of_the_pooled_data(site):
    """Sites that each hold one label: averaging their variances would miss the spread between."""
    replica = Replica(build(SHAPE))
    request = MeasureStatistics(**COMMON, share=1, arrays={"weights": replica.flat_weights()})
    parts = [replace(site, rows=np.flatnonzero(site.labels == label)) for label in range(3)]
    total = add_up(map(request.answer, parts))
    replica.load(request.arrays | {"statistics": total["statistics"] / total["samples"]})
    with torch.no_grad():
        maps = replica.model.trunk[:2](all_images(site))
    norm = replica.norms[0]
    torch.testing.assert_close(norm.running_mean, maps.mean((0, 2, 3)), atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(norm.running_var, maps.var((0, 2, 3)), atol=1e-4, rtol=1e-2)


def test_mirroring_swaps_left_and_right():
    images = torch.zeros(200, 1, 16, 16)
    images[..., :8] = 255
    mirror = mirrored_labels(LABELS, "auto")
    moved, labels = augment(images, np.zeros(200, int), 1, mirror, np.random.default_rng(0))
    is_right = moved[..., 8:].sum((1, 2, 3)) > moved[..., :8].sum((1, 2, 3))
    assert labels.tolist() == is_right.int().tolist()
    assert 50 < labels.sum() < 150


def test_labels_that_a_mirror_might_change_are_left_alone():
    assert mirrored_labels(["happy", "sad"], "auto") == (0, 1)
    assert mirrored_labels(["2", "5"], "auto") is None
    assert mirrored_labels(["front", "left"], "auto") is None
    with pytest.raises(FedflockError, match="'right'"):
        mirrored_labels(["front", "left"], True)


def test_the_fed_hoer_network_has_the_papers_shape():
    shape = Architecture(model="fed-hoer", width=32, dense=150, size=224, channels=1, classes=7)
    matrices = [tuple(p.shape[:2]) for p in build(shape).parameters() if p.dim() > 1]
    convolutions = [(32, 3), (64, 32), (128, 64), (256, 128)]
    assert matrices == [*convolutions, (150, 256 * 14 * 14), (128, 150), (7, 128)]
