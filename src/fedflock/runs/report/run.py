"""The report of one run, drawn from its metrics alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fedflock.metrics.scored import opening
from fedflock.runs.metrics import Metrics, SiteResult, TrialResult
from fedflock.runs.report.charts import Chart, Series, plot
from fedflock.runs.report.pages import counted, render_page
from fedflock.runs.report.pictures import Example
from fedflock.runs.report.tasks import ROWS_SHOWN, task_part
from fedflock.search.spaces import Point


class TrialRow(NamedTuple):
    number: int
    point: Point
    rounds: int
    loss: float | None


def render_report(metrics: Metrics, settings_toml: str, examples: Sequence[Example] = ()) -> str:
    """One HTML file that needs no other, and runs no script."""
    sites, trials = metrics.sites, metrics.search.trials
    if len(sites) > ROWS_SHOWN:
        sites = sorted(sites, key=lambda site: (site.alone is None, site.federated))
    template, particulars = task_part(metrics)
    return render_page(
        "fedflock.runs.report",
        template,
        **particulars,
        metrics=metrics,
        settings_toml=settings_toml,
        examples=examples,
        rows_shown=ROWS_SHOWN,
        sites=sites,
        sites_chart=_sites_chart(sites, metrics.title) if len(sites) > ROWS_SHOWN else None,
        curve_charts=_curve_charts(metrics),
        search_chart=_search_chart(metrics),
        trials=_best_first(trials),
        tuned=list(dict.fromkeys(key for trial in trials for key in trial.point)),
    )


def _sites_chart(sites: Sequence[SiteResult], title: str) -> Chart | None:
    ranked = list(enumerate(sorted(sites, key=lambda site: site.federated), 1))
    federated = [(rank, site.federated) for rank, site in ranked]
    alone = [(rank, site.alone) for rank, site in ranked if site.alone is not None]
    return plot(
        [Series("federated", federated, dots=False), Series("alone", alone, line=False)],
        ("Sites, from the weakest to the strongest", "count"),
        (opening(title), "percent"),
    )


def _curve_charts(metrics: Metrics) -> list[Chart]:
    curve = metrics.curve
    validation = Series("validation", [(at.round, at.validation_loss) for at in curve])
    training = Series("training", [(at.round, at.training_loss) for at in curve])
    figures = Series("validation", [(at.round, at.validation_accuracy) for at in curve])
    charts = (
        plot([validation, training], ("Round", "count"), ("Loss", "loss")),
        plot([figures], ("Round", "count"), (f"Validation {metrics.title}", "percent")),
    )
    return [chart for chart in charts if chart]


def _search_chart(metrics: Metrics) -> Chart | None:
    trials = list(enumerate(metrics.search.trials, 1))
    series = [
        Series(
            f"after {counted(rung, 'round')}",
            [(n, loss) for n, trial in trials if (loss := trial.losses.get(rung)) is not None],
            line=False,
        )
        for rung in sorted({rung for _, trial in trials for rung in trial.losses}, reverse=True)
    ]
    return plot(series, ("Trial", "count"), (opening(metrics.search.objective), "loss"))


def _best_first(trials: Sequence[TrialResult]) -> list[TrialRow]:
    """As the search ranks them: by how far they got, then by loss, with failures last."""

    def rank(row: TrialRow) -> tuple[float, float]:
        return (math.inf, 0) if row.loss is None else (-row.rounds, row.loss)

    rows = []
    for number, trial in enumerate(trials, 1):
        rounds = max(trial.losses)
        rows.append(TrialRow(number, trial.point, rounds, trial.losses[rounds]))
    return sorted(rows, key=rank)
