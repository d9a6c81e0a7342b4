"""Gradient training and start-up, each beside a baseline measured in the same run.

python benchmarks/training.py [rate] [sites] [memory] [startup]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import fedflock
from fedflock.learners.network.models import Architecture, build
from fedflock.runs.demo import write_digits
from fedflock.threads import cores

COMMAND = [sys.executable, "-m", "fedflock"]


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def cost_of_a_round(data: Path, settings: dict[str, Any], rounds: int) -> tuple[float, ...]:
    """Wall seconds, CPU seconds and images of a round of `fedflock.train`, validation included."""
    costs = []
    for count in (1, 3, 3 + rounds):  # The first run only warms up.
        with tempfile.TemporaryDirectory() as out:
            wall, cpu = time.perf_counter(), time.process_time()
            chosen = settings | {"network.rounds": count, "alone": 0}
            metrics = fedflock.train(data, out, set=chosen, search="none", quiet=True)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            costs.append(np.array([wall, cpu, metrics.cost.images_trained]))
    return tuple((costs[2] - costs[1]) / rounds)


def rate(scratch: Path) -> None:
    """Synthetic 48-pixel images: the arithmetic does not depend on what they show."""
    rng = np.random.default_rng(0)
    for number in range(9600):
        (folder := scratch / "noise" / str(number % 7)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(48, 48), dtype="u1")).save(folder / f"{number}.bmp")
    model = build(Architecture(model="small", width=32, dense=0, size=48, channels=1, classes=7))
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 1, 48, 48)).sum().backward()
    for precision in ("float32", "bfloat16"):
        torch.set_num_threads(cores())
        square = torch.randn(2048, 2048, dtype=getattr(torch, precision))
        peak = 2 * 2048**3 / min(seconds_of(partial(square.mm, square)) for _ in range(20))
        settings = {"network.precision": precision, "network.batch_size": 64}
        wall, cpu, images = cost_of_a_round(scratch / "noise", settings, rounds=12)
        reached = counter.get_total_flops() * images / wall
        print(
            f"{precision}: {images / wall:,.0f} images/s, {reached / 1e9:.0f} GFLOP/s, "
            f"{reached / peak:.0%} of matrix multiplication's {peak / 1e9:.0f}; "
            f"{cpu / wall:.2f} of {cores()} cores busy"
        )


def plain_round(sites: int) -> float:
    """FedAvg as one would write it, on one core, with the same model, data and optimiser."""
    torch.set_num_threads(1)
    digits = load_digits()
    images = functional.interpolate(torch.tensor(digits.images[:, None] * 16).float(), 16)
    labels = torch.tensor(digits.target)
    shares = torch.randperm(len(labels))[: round(0.7 * len(labels))].tensor_split(sites)
    model = build(Architecture(model="small", width=16, dense=0, size=16, channels=1, classes=10))
    state = {name: value.clone() for name, value in model.train().state_dict().items()}

    def one_round() -> None:
        total = {name: torch.zeros_like(value) for name, value in state.items()}
        for rows in shares:
            model.load_state_dict(state)
            optimiser = torch.optim.SGD(model.parameters(), 0.03, 0.9)
            for batch in rows.split(32):
                optimiser.zero_grad()
                functional.cross_entropy(model(images[batch]), labels[batch]).backward()
                optimiser.step()
            for name, value in model.state_dict().items():
                total[name] += len(rows) * value

    return statistics.median(seconds_of(one_round) for _ in range(3))


def sites(scratch: Path) -> None:
    settings = {"network.width": 16, "network.optimiser": "sgd", "network.augment": 0}
    for count, rounds in ((10, 60), (100, 24), (1000, 9)):
        ours = cost_of_a_round(scratch / "digits", settings | {"sites": count}, rounds)[0]
        plain = plain_round(count)
        print(f"{count} sites: {ours:.3f} s a round, {ours / plain:.2f} of a plain {plain:.3f} s")


def memory(scratch: Path) -> None:
    """Peak resident memory, which Linux reports for each process."""
    program = (
        "import sys, fedflock; "
        "settings = ['network.rounds=1', 'network.width=16', 'server.fraction=0.3', 'alone=0']; "
        "fedflock.train(*sys.argv[1:3], set=settings, sites=1000, trials=int(sys.argv[3])); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peaks = []
    for trials in (5, 50):
        arguments = [scratch / "digits", scratch / f"trials-{trials}", str(trials)]
        command = [sys.executable, "-c", program, *arguments]
        peaks.append(int(subprocess.run(command, check=True, capture_output=True).stdout) / 1024)
    print(f"1000 sites: {peaks[1]:.0f} MB after 50 trials, {peaks[1] / peaks[0]:.2f} of 5 trials'")


def startup(scratch: Path) -> None:
    fedflock.demo(run := scratch / "demo", quiet=True)
    commands = {
        "bare Python": [sys.executable, "-c", ""],
        "--help": [*COMMAND, "--help"],
        "predict, one image": [*COMMAND, "predict", run, run / "digits" / "0" / "0000.png"],
    }
    for name, command in commands.items():
        call = partial(subprocess.run, command, check=True, capture_output=True)
        print(f"{name}: {statistics.median(seconds_of(call) for _ in range(9)):.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rate, sites, memory, startup)}
    with tempfile.TemporaryDirectory() as folder:
        write_digits(Path(folder) / "digits")
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))
