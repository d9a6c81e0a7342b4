"""`compare`: from options to a finished folder."""

from collections.abc import Iterable
from pathlib import Path

from fedflock.comparison.folder import ComparisonFolder, Study
from fedflock.comparison.lineup import check_searchable, parse_methods
from fedflock.comparison.report import render_comparison
from fedflock.comparison.results import Comparison, summarise
from fedflock.comparison.runner import Runner
from fedflock.comparison.tables import csv_files, summary_lines
from fedflock.errors import FedflockError
from fedflock.progress import Progress
from fedflock.runs.holdings import Holdings
from fedflock.runs.inspection import inspection_of
from fedflock.runs.local import Place
from fedflock.runs.options import settings_from
from fedflock.runs.start import load_start
from fedflock.settings import Overrides, to_toml
from fedflock.settings.defaults import decide

_USUAL_SEEDS = 5
_MOST_SEEDS = 1000


def compare(
    data: Place,
    out: Place,
    *,
    methods: str | Iterable[str] | None = None,
    seeds: int | None = None,
    recipe: Place | None = None,
    set: Overrides = (),
    sites: int | None = None,
    trials: int | None = None,
    budget: float | None = None,
    split: str | None = None,
    folds: int | None = None,
    layout: str | None = None,
    device: str | None = None,
    resume: bool = False,
    quiet: bool = False,
) -> Comparison:
    """Run search methods and baselines on the same splits, and test their differences.

    The baselines are random search, untuned FedAvg, pooled data and each site alone.
    The arguments that are not listed here are those of `train`.

    Args:
        out: The folder to make. It gets `report.html`, CSV tables and every run.
        methods: Search names, as a list or with commas. The first is tested against the others,
            and tunes the pooled and alone baselines. By default, the search that `train` uses.
        seeds: How many, counting up from the `seed` setting. By default five.
        budget: Seconds within which the whole call is planned to finish, shared equally by runs.
        resume: Finish the comparison in `out`, or extend it by more seeds or methods.

    Raises:
        FedflockError: For anything that the caller can mend. Its message says how.
    """
    settings, names = settings_from(locals()), parse_methods(methods or ())
    if seeds is not None and not 2 <= seeds <= _MOST_SEEDS:
        raise FedflockError(f"--seeds is how many seeds to run: use 2 to 1,000, not {seeds}.")
    folder, progress = ComparisonFolder(Path(out)), Progress(quiet=quiet)
    if earlier := folder.earlier_study(resume=resume):
        settings = folder.resumed_settings(earlier, settings, names)
        names, seeds = names or earlier.methods, seeds or len(earlier.seeds)
    names = names or parse_methods(settings.search.method) or ["auto"]

    settings, start = load_start(settings)
    holdings = Holdings(Path(data), settings, progress)
    inspection = inspection_of(holdings)
    for line in inspection.lines():
        progress.say(line)
    progress.skipped(inspection.skipped)
    # Decided once for all, or the pooled run would get a batch size and rounds of its own.
    settings = decide(settings, holdings.overview)
    check_searchable(settings, names)
    study = Study(
        methods=names,
        seeds=[settings.seed + number for number in range(seeds or _USUAL_SEEDS)],
        fingerprint=holdings.fingerprint,
        settings=settings,
    )

    with folder.held(study, earlier):
        comparison = summarise(study, Runner(study, folder, holdings, progress, start).run_all())
        folder.finish(csv_files(comparison), render_comparison(comparison, to_toml(settings)))
    progress.say("\n".join(["", *summary_lines(comparison), f"See {folder.report_file}"]))
    return comparison
