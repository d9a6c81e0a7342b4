"""Decide each setting left at "auto" from an overview of the data. No test result is involved."""

from typing import Any

from fedflock.data.overview import Overview
from fedflock.data.recordings import channel_name
from fedflock.errors import FedflockError, unknown_name
from fedflock.records import unless_auto
from fedflock.search.spaces import Range
from fedflock.settings.pipeline import decide_pipeline
from fedflock.settings.scenes import decide_scenes
from fedflock.settings.schema import Settings
from fedflock.settings.sources import (
    TABLES_USED,
    given_values,
    trains_by_rounds,
    value_of,
    with_values,
)

USUAL_RATES = {"muon": 4e-3, "adamw": 1e-3, "adam": 1e-3, "sgd": 0.03}
BUILT_IN_MODELS = ("small", "fed-hoer", "multi-emo")

_PENALTIES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0]
_MEMORIES = [0.0, 0.25, 0.5]
_WINDOWS = [5, 15, 30, 60]
_LEAF_SIZES = [1, 4, 16, 48]
_LEARNERS = {
    "images": ("head", "network", "pipeline"),
    "signals": ("forest",),
    "table": ("forest",),
    "objects": ("detector", "pipeline"),
    "masks": ("segmenter", "pipeline"),
}
_KINDS = {
    "images": "images with one label each",
    "signals": "signals",
    "table": "a feature table",
    "objects": "images with boxes",
    "masks": "images with masks",
}
_FEWEST_UNITS = 3
"""One each to train on, to tune on and to test on."""
_STEPS_PER_ROUND = 36
_MANY_IMAGES = 10_000
_HURRIED_RATE = 200
"""Images in the data for each second of the budget."""


def decide(settings: Settings, data: Overview) -> Settings:
    """Deciding again changes nothing, so a run's `settings.toml` repeats the run."""
    if len(data.labels) < 2 and data.task != "objects":
        raise FedflockError(
            f"All {data.noun}s have the one label {data.labels[0]!r}: give data with two or more "
            f"labels{', such as a folder with a folder for each' * (data.task == 'images')}."
        )
    given = given_values(settings)
    settings = _fill(settings, {"learner": _learner(given, data)})
    if settings.learner not in _LEARNERS[data.task]:
        asker = "--init" if settings.init else "the learner setting or the recipe"
        raise FedflockError(
            f"The data is {_KINDS[data.task]}, which the {settings.learner} learner does not take: "
            f"drop {asker}."
        )
    settings = _fill(settings, {"split": "subject" if data.people else "sample"})
    settings = _fill(settings, _sites(settings, data))
    settings = _fill(settings, {"folds": _folds(settings, data)})
    if settings.learner == "head":
        settings = _fill(settings, _head(data))
        space: dict[str, Any] = {"head.penalty": _PENALTIES}
    elif settings.learner == "forest":
        settings, space = _forest(settings, data)
    else:
        usual = {"network": _network, "pipeline": decide_pipeline}
        settings = _fill(settings, usual.get(settings.learner, decide_scenes)(settings, data))
        optimiser = unless_auto(settings.network.optimiser, "adamw")
        settings = _fill(settings, {"network.learning_rate": USUAL_RATES[optimiser]})
        if settings.server.strategy == "fedavgm":
            # Momentum needs rounds to build up and die down in.
            many_rounds = unless_auto(settings.network.rounds, 0) >= 50
            settings = _fill(settings, {"server.momentum": 0.7 if many_rounds else 0.5})
        if "scene" in TABLES_USED[settings.learner] and "search.objective" not in given:
            # On new cameras the loss rises with confidence while the boxes are still improving.
            settings = with_values(settings, {"search.objective": "error"})
        space = _network_space(settings)
    free = {key: range_ for key, range_ in space.items() if given.get(key, "auto") == "auto"}
    settings = _fill(settings, {"search.space": free})
    for key in unless_auto(settings.search.space, {}):
        if key.partition(".")[0] not in TABLES_USED[settings.learner]:
            raise FedflockError(f"The {settings.learner} learner has no {key}: remove its range.")
        if key == "network.augment" and "scene" in TABLES_USED[settings.learner]:
            raise FedflockError("A scene's views are made once, so network.augment is not tunable.")
    if not trains_by_rounds(settings.learner) and (
        settings.search.scope == "site" or settings.search.size_weight
    ):
        raise FedflockError("search.scope and search.size_weight are for learner=network: set it.")
    return settings


def unused_settings(asked: Settings, decided: Settings) -> list[str]:
    """A remark, if any settings that were given belong to another learner."""
    given = {key.partition(".")[0] for key in given_values(asked)}
    others = {table for tables in TABLES_USED.values() for table in tables}
    unused = sorted(given & others - set(TABLES_USED[decided.learner]))
    remark = f"Settings that the {decided.learner} learner does not use: {', '.join(unused)}."
    return [remark] if unused else []


def _count_units(settings: Settings, data: Overview) -> int:
    """How many people, sites or images there are to deal into cells."""
    by = {"subject": data.people, "site": data.sites}
    return by.get(settings.split, data.samples)


def _fill(settings: Settings, values: dict[str, Any]) -> Settings:
    open_ = {key: value for key, value in values.items() if value_of(settings, key) == "auto"}
    return with_values(settings, open_)


def _learner(given: dict[str, Any], data: Overview) -> str:
    """Frozen features win until there are enough small images to learn features from."""
    if data.task != "images":
        return _LEARNERS[data.task][0]
    keys = [key.removeprefix("search.space.") for key in given]
    if any(key.startswith(("network.", "server.")) for key in keys):
        return "network"
    if any(key.startswith("head.") for key in keys):
        return "head"
    many_small = data.samples >= _MANY_IMAGES and data.short_side <= 96
    return "network" if many_small or data.short_side < 24 else "head"


def _sites(settings: Settings, data: Overview) -> dict[str, Any]:
    method, divide = settings.partition.method, settings.partition.divide
    if divide != "auto":
        settings = _fill(settings, {"sites": divide * max(data.sites, 1)})
    if method == "auto" and data.sites and settings.sites in ("auto", data.sites):
        method = "given"
    if method == "given":
        if not data.sites or settings.sites not in ("auto", data.sites):
            raise FedflockError(
                f"The data names {data.sites or 'no'} sites: set partition.method=auto "
                "to simulate another number."
            )
        return {"sites": data.sites, "partition.method": "given"}
    count = unless_auto(settings.sites, 3)
    if count > data.samples:
        raise FedflockError(
            f"{data.samples:,} {data.noun}s cannot fill {count:,} sites: lower --sites."
        )
    if method == "person" and data.people < count:
        raise FedflockError(
            f"The data names {data.people or 'no'} people, too few for {count} sites by person: "
            "set partition.method=stratified."
        )
    return {"sites": count, "partition.method": "person" if data.people >= count else "stratified"}


def _folds(settings: Settings, data: Overview) -> int:
    """Folds of test people where that is cheap; 1 means a single test split."""
    units = _count_units(settings, data)
    if settings.split == "site" and data.has_test:
        raise FedflockError("The data has its own test set, not held-out sites: drop --split site.")
    if settings.split == "site" and units < _FEWEST_UNITS:
        raise FedflockError(
            f"--split site needs three or more sites named in the data, and it has {units}: "
            'name them with --layout "{site}/{label}/*" or a manifest.'
        )
    if settings.split == "subject" and not units:
        how = "put images in <label>/<person>/ folders"
        how = how if data.task == "images" else "set data.subject_column"
        raise FedflockError(f"The data names no people: {how}, or use --split sample.")
    if settings.split == "subject" and units < _FEWEST_UNITS:
        raise FedflockError(
            f"The data shows {'one person' if units == 1 else 'two people'}, and testing on unseen "
            "people needs three: add people, or use --split sample to test on the same ones."
        )
    if units < 10 and settings.split == "sample":
        raise FedflockError(
            f"{units} {data.noun}s are too few to train and test on: give at least 10."
        )
    folds = unless_auto(settings.folds, 0)
    if folds > 1 and data.has_test:
        raise FedflockError(
            "The data has its own test set, which folds would replace: drop --folds."
        )
    if folds == 2:
        raise FedflockError("Two folds leave none to tune on: use --folds 3 or more, or 1.")
    if folds > units:
        raise FedflockError(
            f"There are only {units} {settings.split}s: use --folds {units} or less."
        )
    return 1 if trains_by_rounds(settings.learner) or data.has_test else min(5, units)


def _head(data: Overview) -> dict[str, Any]:
    return {"image.size": 112, "head.mirror": "auto" if data.samples <= 3000 else False}


def _forest(settings: Settings, data: Overview) -> tuple[Settings, dict[str, Any]]:
    if settings.init:
        raise FedflockError("A forest is grown afresh, not continued: drop --init.")
    if settings.privacy.epsilon != "none":
        raise FedflockError("Forests have no differential privacy: drop privacy.epsilon.")
    # Windows overlap, so a leaf needs many of them to mean anything.
    settings = _fill(settings, {"forest.min_leaf": min(max(data.samples // 400, 3), 16)})
    if data.task == "table":
        return settings, {"forest.min_leaf": _LEAF_SIZES}
    channels = sorted(set(map(channel_name, settings.signal.channels))) or list(data.channels)
    for name in set(channels) - set(data.channels):
        raise unknown_name("channel", name, data.channels)
    # A window much longer than this would mostly show the stage before.
    longest = data.stage_seconds // 2 if data.stage_seconds else _WINDOWS[-1]
    windows = [window for window in _WINDOWS if window <= longest][-3:] or [_WINDOWS[0]]
    settings = _fill(settings, {"signal.window": windows[len(windows) // 2]})
    return with_values(settings, {"signal.channels": channels}), {"signal.window": windows}


def _network(settings: Settings, data: Overview) -> dict[str, Any]:
    network = settings.network
    from_scratch = network.model in BUILT_IN_MODELS or not network.pretrained
    if network.model in BUILT_IN_MODELS:
        size = min(max(data.short_side // 8 * 8, 16), 48 if data.short_side <= 96 else 64)
    else:
        size = 112  # Whole patches for transformers of 14 and of 16 pixels.
    samples, sites = 0.8 * data.samples, unless_auto(settings.sites, 1)
    batch_size = unless_auto(network.batch_size, 64 if samples / sites > 2000 else 32)
    # Sites drift apart if they take many more steps than this between averages.
    local_epochs = min(max(round(_STEPS_PER_ROUND * batch_size * sites / samples, 2), 0.01), 1)
    epochs = min(max(2e6 / samples, 10), 60) if from_scratch else 10
    # With time for only a few epochs, a narrower network gains more from twice as many.
    is_hurried = settings.budget != "none" and settings.budget < data.samples / _HURRIED_RATE
    return {
        "image.size": size,
        "image.grey": data.is_grey,
        "network.optimiser": "muon" if network.model == "small" else "adamw",
        "network.batch_size": batch_size,
        "network.local_epochs": local_epochs,
        "network.rounds": max(round(epochs / unless_auto(network.local_epochs, local_epochs)), 3),
        "network.width": 48 if data.samples >= _MANY_IMAGES and not is_hurried else 32,
    }


def _network_space(settings: Settings) -> dict[str, Any]:
    rate = unless_auto(settings.network.learning_rate, 0.0)
    space: dict[str, Any] = {"network.learning_rate": Range(low=rate / 4, high=rate * 4, log=True)}
    if settings.learner == "network":
        space["network.augment"] = Range(low=0.3, high=1.5)
    if settings.server.strategy in ("fedadam", "fedyogi"):
        space["server.learning_rate"] = Range(low=0.002, high=0.05, log=True)
    space = {key: range_.model_dump() for key, range_ in space.items()}
    if "scene" in TABLES_USED[settings.learner]:  # Trials are dear here, so only a few.
        space |= {
            "network.learning_rate": [rate / 2, rate, 2 * rate],
            "network.dropout": [0.0, 0.1],
        }
    # Not `server.focus`: sums of the same updates under other weights would reveal them.
    return space | ({"server.memory": _MEMORIES} if settings.server.strategy == "caviar" else {})
