import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedflock.runs.report.axes import fit_axis
from fedflock.runs.report.charts import Series, plot


@pytest.mark.parametrize(
    ("values", "scale", "texts"),
    [
        ([0.3, 0.7], "number", ["0.3", "0.4", "0.5", "0.6", "0.7"]),
        ([1, 2], "count", ["0", "1", "2"]),
        ([1, 2500], "count", ["0", "500", "1,000", "1,500", "2,000", "2,500"]),
        ([0.91, 0.985], "percent", ["90%", "92%", "94%", "96%", "98%", "100%"]),
        ([1, 1], "percent", ["95%", "96%", "97%", "98%", "99%", "100%"]),
        ([0.05, 2], "loss", ["0.03", "0.1", "0.3", "1", "3"]),
        ([0, 2], "loss", ["0", "0.5", "1", "1.5", "2"]),
    ],
)
def test_ticks_are_round(values, scale, texts):
    assert list(fit_axis("", values, scale).ticks.values()) == texts


@given(st.lists(st.floats(0, 1e12, allow_subnormal=False), min_size=1, max_size=4))
def test_any_losses_fit_between_a_few_distinct_ticks(values):
    axis = fit_axis("", values, "loss")
    assert all(-0.01 < axis.place(value) < 100.01 for value in values)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 8


def test_points_are_placed_from_the_top_left():
    series = Series("", [(0, 0), (1, 0.25), (4, 1)])
    chart = plot([Series("empty", []), series], ("", "count"), ("", "percent"))
    assert chart.series == [series]
    assert chart.places(series) == [(0, 100), (25, 75), (100, 0)]


def test_no_points_make_no_chart():
    assert plot([Series("", [])], ("", "count"), ("", "loss")) is None
