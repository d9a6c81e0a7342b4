"""The comparison's `report.html`, in the style of a run's."""

from fedflock.comparison.convergence import Curve, mean_curve
from fedflock.comparison.results import Comparison
from fedflock.comparison.significance import LEVEL
from fedflock.metrics.scored import opening
from fedflock.runs.report.axes import fit_axis
from fedflock.runs.report.charts import INKS, Chart, Series, plot
from fedflock.runs.report.pages import render_page
from fedflock.settings.sources import trains_by_rounds

_TAIL = 1.1
"""Lines run on past the last result, which would otherwise be only the end of a drop."""


def render_comparison(comparison: Comparison, settings_toml: str) -> str:
    methods = list(comparison.methods.values())
    figures = [figure for method in methods for figure in method.figures]
    return render_page(
        "fedflock.comparison",
        "comparison.html",
        comparison=comparison,
        methods=methods,
        level=LEVEL,
        axis=fit_axis(opening(comparison.title), figures, "percent"),
        by_rounds=trains_by_rounds(comparison.learner),
        convergence_charts=_convergence_charts(comparison),
        settings_toml=settings_toml,
    )


def _convergence_charts(comparison: Comparison) -> list[Chart]:
    """Several, where there are more searches than colours to tell them by."""
    curves = {
        name: curve
        for name, method in comparison.methods.items()
        if (curve := mean_curve([outcome.convergence for outcome in method.outcomes]))
    }
    end = _TAIL * max((curve[-1][0] for curve in curves.values()), default=0)
    series = [Series(name, _as_steps(curve, end), dots=False) for name, curve in curves.items()]
    work = "Passes over the training data" if trains_by_rounds(comparison.learner) else "Trials"
    loss = f"Best {comparison.objective} in validation"
    charts = (
        plot(series[start : start + INKS], (work, "count"), (loss, "loss"))
        for start in range(0, len(series), INKS)
    )
    return [chart for chart in charts if chart]


def _as_steps(curve: Curve, end: float) -> Curve:
    """A loss holds until the next result is in: a slope would show progress that was not seen."""
    steps = curve[:1]
    for work, loss in curve[1:]:
        steps += [(work, steps[-1][1]), (work, loss)]
    return [*steps, (end, steps[-1][1])]
