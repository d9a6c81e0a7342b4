"""What a chart shows. The `chart` macro of `parts.html` draws it as SVG.

The browser sets the text, so labels in any script need no font and stay legible at any width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fedflock.runs.report.axes import Axis, Scale, fit_axis

INKS = 8
"""How many series the style has colours for."""

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Series:
    name: str
    points: Points
    line: bool = True
    dots: bool = True
    dashed: bool = False


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: Sequence[Series]

    def places(self, series: Series) -> Points:
        """In percent of the plot, from its top left corner."""
        return [
            (round(self.x.place(x), 2), round(100 - self.y.place(y), 2)) for x, y in series.points
        ]


def plot(series: Sequence[Series], x: tuple[str, Scale], y: tuple[str, Scale]) -> Chart | None:
    """`x` and `y` are each a title and a scale. None if there is no point to show."""
    shown = [each for each in series if each.points]
    if not shown:
        return None
    xs, ys = zip(*(point for each in shown for point in each.points), strict=True)
    return Chart(fit_axis(x[0], xs, x[1]), fit_axis(y[0], ys, y[1]), shown)
