"""The report of one run, drawn from its metrics alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fedflock.runs.metrics import Metrics, SiteResult, TrialResult
from fedflock.runs.report.charts import Chart, Series, plot
from fedflock.runs.report.confusion import Confusion
from fedflock.runs.report.pages import counted, render_page
from fedflock.search.spaces import Point

_ROWS_SHOWN = 12
"""A longer table puts its weakest rows first, and folds the rest away."""


class TrialRow(NamedTuple):
    number: int
    point: Point
    rounds: int
    loss: float | None


def render_report(metrics: Metrics, settings_toml: str) -> str:
    """One HTML file that needs no other, and runs no script."""
    classes, sites, trials = metrics.classes, metrics.sites, metrics.search.trials
    if len(classes) > _ROWS_SHOWN:
        classes = sorted(classes, key=lambda scores: (not scores.samples, scores.f1))
    if len(sites) > _ROWS_SHOWN:
        sites = sorted(sites, key=lambda site: (site.alone is None, site.federated))
    return render_page(
        "fedflock.runs.report",
        "run.html",
        metrics=metrics,
        settings_toml=settings_toml,
        rows_shown=_ROWS_SHOWN,
        classes=classes,
        sites=sites,
        sites_chart=_sites_chart(sites) if len(sites) > _ROWS_SHOWN else None,
        confusion=Confusion([scores.label for scores in metrics.classes], metrics.confusion),
        calibration_chart=_calibration_chart(metrics),
        curve_charts=_curve_charts(metrics),
        search_chart=_search_chart(metrics),
        trials=_best_first(trials),
        tuned=list(dict.fromkeys(key for trial in trials for key in trial.point)),
    )


def _sites_chart(sites: Sequence[SiteResult]) -> Chart | None:
    ranked = list(enumerate(sorted(sites, key=lambda site: site.federated), 1))
    federated = [(rank, site.federated) for rank, site in ranked]
    alone = [(rank, site.alone) for rank, site in ranked if site.alone is not None]
    return plot(
        [Series("federated", federated, dots=False), Series("alone", alone, line=False)],
        ("Sites, from the least accurate to the most", "count"),
        ("Accuracy", "percent"),
    )


def _calibration_chart(metrics: Metrics) -> Chart | None:
    if not (bins := [(bin_.confidence, bin_.accuracy) for bin_ in metrics.reliability]):
        return None
    return plot(
        [Series("this model", bins), Series("ideal", [(0, 0), (1, 1)], dots=False, dashed=True)],
        ("Stated confidence", "percent"),
        ("Share right", "percent"),
    )


def _curve_charts(metrics: Metrics) -> list[Chart]:
    curve = metrics.curve
    validation = Series("validation", [(at.round, at.validation_loss) for at in curve])
    training = Series("training", [(at.round, at.training_loss) for at in curve])
    accuracy = Series("validation", [(at.round, at.validation_accuracy) for at in curve])
    charts = (
        plot([validation, training], ("Round", "count"), ("Loss", "loss")),
        plot([accuracy], ("Round", "count"), ("Validation accuracy", "percent")),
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
    return plot(series, ("Trial", "count"), (metrics.search.objective.capitalize(), "loss"))


def _best_first(trials: Sequence[TrialResult]) -> list[TrialRow]:
    """As the search ranks them: by how far they got, then by loss, with failures last."""

    def rank(row: TrialRow) -> tuple[float, float]:
        return (math.inf, 0) if row.loss is None else (-row.rounds, row.loss)

    rows = []
    for number, trial in enumerate(trials, 1):
        rounds = max(trial.losses)
        rows.append(TrialRow(number, trial.point, rounds, trial.losses[rounds]))
    return sorted(rows, key=rank)
