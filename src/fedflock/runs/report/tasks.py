"""The part of the report that differs by task: a template, and the values that only it needs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fedflock.features.preprocessing import Preprocessing
from fedflock.features.scenes import Frame
from fedflock.metrics.objects import RECALLS
from fedflock.runs.metrics import LabelMetrics, MaskMetrics, Metrics, ObjectMetrics
from fedflock.runs.report.charts import INKS, Chart, Series, plot
from fedflock.runs.report.confusion import Confusion

Row = TypeVar("Row")

ROWS_SHOWN = 12
"""A longer table puts its weakest rows first, and folds the rest away."""


def task_part(metrics: Metrics) -> tuple[str, dict[str, Any]]:
    common = {"input": _input(metrics)}
    match metrics:
        case LabelMetrics():
            return "labels.html", common | {
                "classes": _ordered(metrics.classes, lambda c: (not c.samples, c.f1)),
                "confusion": Confusion(metrics.data.labels, metrics.confusion),
                "calibration_chart": _calibration_chart(metrics),
            }
        case ObjectMetrics():
            return "objects.html", common | {
                "classes": _ordered(metrics.classes, lambda c: (not c.objects, c.ap50)),
                "precision_chart": _precision_chart(metrics),
                "curves_shown": INKS,
            }
        case MaskMetrics():
            return "masks.html", common | {
                "classes": _ordered(metrics.classes, lambda c: (not c.pixels, c.iou)),
                "confusion": Confusion(metrics.data.labels, metrics.confusion),
            }


def _ordered(rows: Sequence[Row], strength: Callable[[Row], tuple[bool, float]]) -> Sequence[Row]:
    return sorted(rows, key=strength) if len(rows) > ROWS_SHOWN else rows


def _input(metrics: Metrics) -> str:
    match metrics.preprocessing:
        case Preprocessing(size=size, grey=grey, crop=crop, finder=finder):
            kind = f"{'grey' if grey else 'colour'}, {crop} crop"
            return f"{size} \N{MULTIPLICATION SIGN} {size}, {kind}" + f" by {finder}" * bool(finder)
        case Frame(width=width, height=height):
            return f"{width} \N{MULTIPLICATION SIGN} {height}, the whole image"
    return ""


def _calibration_chart(metrics: LabelMetrics) -> Chart | None:
    if not (bins := [(bin_.confidence, bin_.accuracy) for bin_ in metrics.reliability]):
        return None
    return plot(
        [Series("this model", bins), Series("ideal", [(0, 0), (1, 1)], dots=False, dashed=True)],
        ("Stated confidence", "percent"),
        ("Share right", "percent"),
    )


def _precision_chart(metrics: ObjectMetrics) -> Chart | None:
    """The commonest labels, as far as there are colours, and the mean whose area is the mAP."""
    present = sorted((c for c in metrics.classes if c.objects), key=lambda c: -c.objects)
    curves = [(c.label, c.precisions, False) for c in present[:INKS]]
    if len(present) > 1:
        columns = zip(*(c.precisions for c in present), strict=True)
        curves.append(("mean", [sum(column) / len(present) for column in columns], True))
    series = [
        Series(name, list(zip(RECALLS.tolist(), values, strict=True)), dots=False, dashed=dashed)
        for name, values, dashed in curves
    ]
    return plot(series, ("Recall", "share"), ("Precision at IoU 0.5", "share"))
