"""The main job with every site on this machine."""

import os
import time
from functools import partial
from pathlib import Path

from fedflock.progress import Progress
from fedflock.runs.folder import RunFolder
from fedflock.runs.gallery import draw_examples
from fedflock.runs.holdings import Holdings
from fedflock.runs.inspection import inspection_of
from fedflock.runs.job import Command, run_job, say_summary
from fedflock.runs.metrics import Metrics
from fedflock.runs.options import settings_from
from fedflock.runs.start import load_start
from fedflock.settings import Overrides

Place = str | os.PathLike[str]


def train(
    data: Place,
    out: Place,
    *,
    recipe: Place | None = None,
    set: Overrides = (),
    sites: int | None = None,
    seed: int | None = None,
    search: str | None = None,
    trials: int | None = None,
    budget: float | None = None,
    split: str | None = None,
    folds: int | None = None,
    layout: str | None = None,
    init: Place | None = None,
    device: str | None = None,
    resume: bool = False,
    quiet: bool = False,
) -> Metrics:
    """Split, search, train, test, export and report. Returns what `metrics.json` holds.

    Args:
        data: A folder of labelled images, annotated scenes or signals, or a CSV file.
        out: The run folder to make.
        recipe: A built-in recipe's name, or a TOML file such as a run's `settings.toml`.
        set: Any settings, as `{"network.rounds": 20}` or `["network.rounds=20"]`.
        sites: How many sites to simulate. By default the data's own, or three.
        seed: Fixes the splits, the search and the training.
        search: A search method's name, or `none`.
        trials: How many settings the search tries.
        budget: Seconds within which the whole call is planned to finish.
        split: What is held out for testing: `subject`, `site` or `sample`.
        folds: How many nested test folds; 1 for a single test split.
        layout: A template such as `{site}/{label}/{subject}_*.jpg`.
        init: An earlier run to start from.
        device: `auto`, `cpu` or `cuda`.
        resume: Continue the run in `out`.
        quiet: Print nothing on standard error.

    Raises:
        FedflockError: For anything that the caller can mend. Its message says how.
    """
    started = time.monotonic()
    asked = settings_from(locals())
    folder, progress = RunFolder(Path(out)), Progress(quiet=quiet)
    settings = folder.settings_for(asked, resume=resume)
    holdings = Holdings(Path(data), settings, progress)
    folder.require_same_data(holdings.fingerprint)
    if folder.is_finished:
        progress.say(f"The run in {folder.path} had already finished.")
        say_summary(Command(settings, folder, progress, started), metrics := folder.metrics())
        return metrics
    settings, start = load_start(settings)
    inspection = inspection_of(holdings)
    for line in inspection.lines():
        progress.say(line)
    progress.skipped(inspection.skipped)
    command = Command(settings, folder, progress, started, resume, start)
    return run_job(command, holdings, partial(draw_examples, holdings))
