"""Run fedflock or the peer as a fresh process, on the same images, sites and split."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from peer import task as parts
from peer.task import Leader, Task

from fedflock.data.partition import assign_sites
from fedflock.data.splits import DROPPED, TEST, VALIDATION
from fedflock.progress import Progress
from fedflock.runs.design import plan_split
from fedflock.runs.holdings import Holdings
from fedflock.settings import resolve
from fedflock.settings.defaults import decide


class Ours(NamedTuple):
    seconds: float
    accuracy: float
    model: str


class Theirs(NamedTuple):
    seconds: float
    """Of the whole process."""
    study_seconds: float
    """Until the last round was validated."""
    leaders: list[Leader]
    trials: list[dict[str, Any]]
    weights: int


def run_fedflock(data: Path, settings: dict[str, Any], cache: Path | None = None) -> Ours:
    """With an empty cache, unless one is given."""
    options = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    with tempfile.TemporaryDirectory() as scratch:
        command = ["fedflock", "train", str(data), "--out", f"{scratch}/run", *options]
        seconds = _time(command, XDG_CACHE_HOME=str(cache or scratch))
        metrics = json.loads(Path(scratch, "run", "metrics.json").read_text())
    return Ours(seconds, metrics["accuracy"], metrics["model"])


def run_peer(data: Path, settings: dict[str, Any], task: Task) -> Theirs:
    """On the split that fedflock makes under `settings`. Making it is not charged to the peer."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(folder / "split.npz", **_split(data, settings))
        (folder / "task.json").write_text(json.dumps(task._asdict()))
        seconds = _time(
            ["peer", scratch],
            PYTHONPATH=os.pathsep.join(sys.path),
            PEER_STARTED=str(time.time()),
            FLWR_HOME=scratch,
            RAY_TMPDIR=scratch,
            RAY_worker_niceness="0",  # By default its workers would yield to any other process.
        )
        outcome = json.loads((folder / "outcome.json").read_text())
    leaders = [Leader(*leader) for leader in outcome["leaders"]]
    return Theirs(seconds, outcome["seconds"], leaders, outcome["trials"], outcome["weights"])


def _time(module: list[str], **environment: str) -> float:
    started = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-m", *module], env=os.environ | environment, capture_output=True
    )
    if process.returncode:
        sys.exit(f"{module[0]} failed:\n{process.stderr.decode()[-4000:]}")
    return time.perf_counter() - started


def _split(data: Path, given: dict[str, Any]) -> dict[str, Any]:
    settings = resolve(None, [f"{key}={value}" for key, value in given.items()], {})
    holdings = Holdings(data, settings, Progress(quiet=True))
    settings = decide(settings, holdings.overview)
    plan = plan_split(settings, holdings.overview)
    whole = holdings.as_one_site(settings, plan, holdings.overview.labels)
    cells, samples = whole.cells, holdings.store.samples
    sites = assign_sites(
        samples,
        cells,
        settings.partition.method,
        settings.sites,
        settings.partition.alpha,
        settings.seed,
    )[1]
    # Where fedflock cross-validates, the peer validates on the last of those folds.
    validation = VALIDATION if VALIDATION in cells else cells.max()
    part = np.select(
        [cells == TEST, cells == validation, cells == DROPPED],
        [parts.TEST, parts.VALIDATION, -1],
        parts.TRAIN,
    )
    if samples[0].row is None:
        files = {"paths": [sample.path for sample in samples]}
    else:
        files = {"table": samples[0].path, "rows": [sample.row for sample in samples]}
    return {"labels": whole.labels, "parts": part, "sites": sites, **files}
