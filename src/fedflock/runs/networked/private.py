"""Differential privacy for any learner: answer person by person, clip each part, and add them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from fedflock.arrays import Arrays, Integers
from fedflock.data.overview import Overview
from fedflock.features.backbones import Tap, load_backbone
from fedflock.federation.privacy.noise import Bounded, clipped
from fedflock.federation.remote.letters import Noise, Refusal, cells_of
from fedflock.federation.seam import Request, add_up
from fedflock.learners.head.requests import ScoreOwnHeads, SumFeatures
from fedflock.learners.head.views import View, views
from fedflock.learners.site import ImageSite
from fedflock.records import unless_auto
from fedflock.settings import Settings

_LAYERS_PER_BACKBONE = 3
_TOTALS_FOR_A_BLEND = 4
_TOTALS_FOR_A_CROP = 3
_TOTALS_FOR_TIMING = 2
_VALIDATIONS_PER_TRIAL = 24
_LARGEST_LOSS = 8
_ROWS_AT_ONCE = 4096


def most_totals(settings: Settings, data: Overview) -> int:
    """How many totals one person can be in, search and testing included."""
    folds = unless_auto(settings.folds, 1)
    # A person is in every model's development data but that of the fold that tests them.
    fits, tests = folds, int(folds > 1)
    totals = 1 + tests + _TOTALS_FOR_A_CROP * (settings.image.crop == "auto")
    if settings.learner == "head":
        layers = _LAYERS_PER_BACKBONE * len(settings.head.backbones)
        return totals + layers + _TOTALS_FOR_A_BLEND * fits
    from fedflock.search.halving import USUAL_TRIALS, plan_rungs, work

    network, search = settings.network, settings.search
    trials = 1 if search.method == "none" else unless_auto(search.trials, USUAL_TRIALS)
    rounds = work(plan_rungs(trials, unless_auto(network.rounds, 1), halving=search.halving))
    every_round = network.patience or network.schedule == "plateau"
    validations = rounds if every_round else min(rounds, _VALIDATIONS_PER_TRIAL * trials)
    return totals + _TOTALS_FOR_TIMING + fits * (1 + rounds + validations)


def answer_bounded(request: Request, site: ImageSite, noise: Noise) -> Bounded:
    if isinstance(request, ScoreOwnHeads):
        raise Refusal("request", "A site's own heads depend on everyone there at once.")
    people = dict(_rows_by_person(site, cells_of(request), noise.images_per_person))
    if isinstance(request, SumFeatures):
        rows = np.concatenate([site.rows[:0], *people.values()])
        return Bounded(*_feature_sums(request, site, rows, noise.images_per_person), [*people])
    nobody = request.answer(replace(site, rows=site.rows[:0]))
    bounds = {name: _bound(name, values.size, request, noise) for name, values in nobody.items()}
    total = {name: np.zeros(values.shape) for name, values in nobody.items()}
    for rows in people.values():
        part = request.answer(replace(site, rows=rows))
        if "log_losses" in part:  # Scaled down as a whole, a wild model's losses would look small.
            part["log_losses"] = np.minimum(part["log_losses"], _LARGEST_LOSS * len(rows))
        for name, values in total.items():
            values += clipped(part[name], bounds[name])
    return Bounded(total, bounds, [*people])


def _rows_by_person(
    site: ImageSite, cells: tuple[int, ...], most: int
) -> Iterator[tuple[str, Integers]]:
    """A person's first few images, in the arbitrary order of their digests."""
    store, rows = site.store, dict[str, list[int]]()
    for row in sorted(site.rows_in(cells).tolist(), key=store.digests.__getitem__):
        rows.setdefault(store.samples[row].subject or store.digests[row].hex(), []).append(row)
    return ((person, np.array(own[:most])) for person, own in rows.items())


def _bound(name: str, size: int, request: Request, noise: Noise) -> float:
    """Any bound keeps the guarantee, as parts are clipped to it. A fitting one wastes least."""
    fields, images = dict(request), noise.images_per_person
    heads = len(fields.get("taps", ())) or 1
    per_image = {
        "people": 1 / images,
        "moments": math.sqrt(3) * images,
        "reliability": math.sqrt(3),
        "log_losses": _LARGEST_LOSS * math.sqrt(size),
        "products": heads,
        "by_class": math.sqrt(heads),
        "gradient": 1.5,
        "update": noise.clip,
        "loss": 5,
        "images": math.ceil(fields.get("epochs", 1)),
        "statistics": 2 * math.sqrt(size),
    }
    return max(images * per_image.get(name, 1), 1e-9)


def _feature_sums(
    request: SumFeatures, site: ImageSite, rows: Integers, images: int
) -> tuple[Arrays, dict[str, float]]:
    """Weighing long feature vectors down bounds a part without a Gram matrix for each person."""
    seen = views(request.taps[0], request.mirror, site.classes)
    radius = _usual_length(request.taps[0], request.preprocessing.size)

    def sums(view: View, rows: Integers) -> Arrays:
        features = request.features(site, view)[rows]
        vectors = np.nan_to_num(features.astype(np.float32), posinf=0, neginf=0)
        roots = radius / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), radius)
        vectors *= roots
        members = np.eye(site.classes, dtype=np.float32)[view.labels[site.labels[rows]]] * roots
        return {
            "triangle": (vectors.T @ vectors)[np.tri(vectors.shape[1], dtype=bool)],
            "sums": vectors.T @ members,
            "weights": (members * roots).sum(axis=0),
        }

    parts = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
    total = add_up(sums(view, part) for view in seen for part in parts)
    most = images * len(seen)
    return total, {"triangle": most * radius**2, "sums": most * radius, "weights": most}


@lru_cache(maxsize=64)
def _usual_length(tap: Tap, size: int) -> float:
    """Of a synthetic image's features, so that it tells nothing of the data."""
    backbone = load_backbone(tap.source.backbone, size)
    coarse = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    places = np.arange(size) * 8 // size
    features = backbone(coarse[places][:, places])[backbone.layers[tap.layer]]
    return max(float(np.linalg.norm(features)), 1e-6)
