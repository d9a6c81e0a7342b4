"""fedflock against Flower with Optuna, both sides in one run: the figures in docs/benchmarks.md.

    python benchmarks/versus_flower.py --poses FIVE_POSES --fer FER_FOLDER [QUESTION ...]

sites    the same small network and arithmetic, at 10, 100 and 1,000 sites
heavy    the same compute-heavy network and arithmetic; needs --fer
poses    time to the peer's best accuracy, each side tuning as it likes; needs --poses
fer      the same on FER+; needs --fer
network  real nodes: round time and memory

It runs in a network namespace with only loopback, so it needs Linux and root.
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

from isolation import is_isolated, restart_isolated
from nodes import our_cost, stock_cost
from peer.task import Task
from sides import Theirs, run_fedflock, run_peer

from fedflock.features.backbones import load_backbone
from fedflock.features.hub import fetch
from fedflock.runs.demo import write_digits
from fedflock.settings import HeadSettings

BACKBONE = "mobilenetv3_large_100.ra_in1k"
PLAIN_FEDAVG = {
    "network.weight_decay": 0,
    "network.local_epochs": 1,
    "network.augment": 0,
    "network.mirror": "false",
    "network.label_smoothing": 0,
    "network.precision": "float32",
    "server.strategy": "fedavg",
    "search.method": "none",
    "alone": 0,
}
FIRST_TRIAL = {"weight_decay": 0.05, "augment": 1.0, "label_smoothing": 0.1}
RANGES = {"weight_decay": (1e-3, 0.2), "augment": (0.3, 1.5)}
LADDER = (10, 5, 3, 2, 1)
"""On FER+ fedflock gets these fractions of the peer's budget in turn, until it draws level."""


def same_arithmetic(data: Path, task: Task) -> None:
    settings = PLAIN_FEDAVG | {f"network.{name}": value for name, value in task.settings.items()}
    settings |= {f"network.{name}": getattr(task, name) for name in ("model", "width", "rounds")}
    settings |= {"sites": task.sites, "image.size": task.size}
    task = task._replace(validate_every=3)  # As fedflock does in runs this short.
    ours, theirs = run_fedflock(data, settings), run_peer(data, settings, task)
    if f"({theirs.weights:,} weights)" not in ours.model:
        raise SystemExit(f"The peer has {theirs.weights:,} weights, against: {ours.model}.")
    say(
        f"{task.sites:,} sites, {task.rounds} rounds, {theirs.weights:,} weights: "
        f"fedflock {ours.seconds:.1f} s and {ours.accuracy:.1%}; "
        f"Flower {theirs.seconds:.1f} s and {theirs.leaders[-1].test_accuracy:.1%}; "
        f"{theirs.seconds / ours.seconds:.1f}x"
    )


def sites(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_digits(digits := Path(scratch, "digits"))
        for count, rounds, rate in ((10, 30, 0.05), (100, 30, 0.3), (1000, 15, 0.5)):
            settings = {"optimiser": "sgd", "learning_rate": rate, "batch_size": 32}
            same_arithmetic(digits, Task("small", 16, count, rounds, settings, width=16))


def heavy(options: argparse.Namespace) -> None:
    settings = {"optimiser": "adam", "learning_rate": 0.001, "batch_size": 32}
    same_arithmetic(options.fer, Task("multi-emo", 48, 3, 3, settings, width=32))


def poses(options: argparse.Namespace) -> None:
    task = Task(
        BACKBONE,
        size=112,
        sites=3,
        rounds=10,
        settings=FIRST_TRIAL | {"learning_rate": 1e-3, "batch_size": 32, "frozen_stages": 0},
        grey=False,
        bfloat16=False,  # MobileNet trains more slowly in it.
        space=RANGES
        | {"learning_rate": (2e-4, 5e-3), "batch_size": [16, 32], "frozen_stages": [0, 2, 4]},
        budget=options.budget or 360,
    )
    defaults = {"folds": 1, "alone": 0}
    same_backbone = defaults | {"head.backbones": BACKBONE}
    theirs = run_peer(options.poses, same_backbone, task)
    describe(theirs)
    with tempfile.TemporaryDirectory() as scratch:
        race("the same backbone", theirs, options.poses, same_backbone, Path(scratch))
        Path(scratch, "fedflock", "features.sqlite").unlink()
        race("again, its ONNX graph kept", theirs, options.poses, same_backbone, Path(scratch))
    race("the default two backbones", theirs, options.poses, defaults)


def fer(options: argparse.Namespace) -> None:
    task = Task(
        "small",
        size=48,
        sites=3,
        rounds=3,
        settings=FIRST_TRIAL | {"learning_rate": 3e-3, "batch_size": 64, "mirror": True},
        width=options.width,
        bfloat16=has_bfloat16(),
        # Short trials would choose too little augmentation and decay for the long training.
        space={"learning_rate": (5e-4, 1e-2), "batch_size": [32, 64, 128]},
        budget=options.budget or 600,
        search_share=1 / 3,
    )
    describe(theirs := run_peer(options.fer, {}, task))
    for budget in (round(task.budget / parts) for parts in LADDER):
        settings = {"budget": budget, "network.width": task.width}
        if race(f"--budget {budget}", theirs, options.fer, settings):
            break


def describe(theirs: Theirs) -> None:
    for trial in theirs.trials:
        accuracies = trial["accuracies"]
        say(f"  {len(accuracies)} rounds, {max(accuracies):.1%} on validation: {trial['settings']}")
    for seconds, validation, test in theirs.leaders:
        say(f"  Best so far at {seconds:.0f} s: {validation:.1%} on validation, {test:.1%} on test")
    say(
        f"Flower with Optuna: {theirs.leaders[-1].test_accuracy:.1%}, first reached at "
        f"{first_reached(theirs):.0f} s of {theirs.study_seconds:.0f} s"
    )


def first_reached(theirs: Theirs) -> float:
    """When the peer first held a model as good on test as the one that validation chose."""
    chosen = theirs.leaders[-1].test_accuracy
    return next(leader.seconds for leader in theirs.leaders if leader.test_accuracy >= chosen)


def race(
    name: str, theirs: Theirs, data: Path, settings: dict[str, Any], cache: Path | None = None
) -> bool:
    ours = run_fedflock(data, settings, cache)
    is_reached = ours.accuracy >= theirs.leaders[-1].test_accuracy - 1e-6
    verdict = (
        f"{first_reached(theirs) / ours.seconds:.1f}x, "
        f"{theirs.leaders[-1].seconds / ours.seconds:.1f}x against the chosen model, "
        f"{theirs.study_seconds / ours.seconds:.1f}x against the whole study"
        if is_reached
        else "short of the peer"
    )
    say(f"fedflock, {name}: {ours.accuracy:.1%} in {ours.seconds:.1f} s; {verdict}")
    return is_reached


def network(options: argparse.Namespace) -> None:
    tiny = ["network.width=1", "image.size=8", "network.rounds=40", "search.method=none"]
    heads = [f"head.backbones={BACKBONE}", "folds=1"]
    graph = load_backbone(BACKBONE, 112).path
    costs = {
        "fedflock, training a tiny network": our_cost(tiny, "Train"),
        "Flower, returning ten weights": stock_cost("rounds=6"),
        "Flower, one step of PyTorch": stock_cost("rounds=2 torch=true"),
        "fedflock, heads on a backbone": our_cost(heads, "SumFeatures"),
        "Flower, that backbone on one image": stock_cost(f"rounds=2 backbone='{graph}'"),
    }
    for name, cost in costs.items():
        say(
            f"{name}: {cost.seconds_per_round:.3f} s a round; a node takes "
            f"{cost.resident:.0f} MB resident, {cost.proportional:.0f} MB proportional"
        )


def has_bfloat16() -> bool:
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def say(line: str) -> None:
    print(line, flush=True)


QUESTIONS = {question.__name__: question for question in (sites, heavy, poses, fer, network)}
DATA_NEEDED = {"heavy": "fer", "poses": "poses", "fer": "fer"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("questions", nargs="*", metavar="QUESTION", help="by default, all")
    parser.add_argument("--poses", type=Path, help="laid out as <label>/<person>/image")
    parser.add_argument("--fer", type=Path, help="holds fer2013.csv and fer2013new.csv")
    parser.add_argument("--budget", type=float, help="the peer's seconds for each study")
    parser.add_argument("--width", type=int, default=32, help="of both sides' network on FER+")
    options = parser.parse_args()
    names = options.questions or list(QUESTIONS)
    for name in names:
        if name not in QUESTIONS:
            parser.error(f"there is no question {name!r}: choose from {', '.join(QUESTIONS)}")
        if name in DATA_NEEDED and not getattr(options, DATA_NEEDED[name]):
            parser.error(f"{name} needs --{DATA_NEEDED[name]}")
    if not is_isolated():
        from huggingface_hub.constants import HF_HOME

        os.environ["HF_HOME"] = HF_HOME  # Otherwise it would move with fedflock's empty caches.
        for backbone in HeadSettings().backbones if {"poses", "network"} & set(names) else ():
            fetch(f"timm/{backbone}", "model.safetensors", "ask the other questions")
        restart_isolated()
    for name in names:
        say(f"\n# {name}")
        QUESTIONS[name](options)


if __name__ == "__main__":
    main()
