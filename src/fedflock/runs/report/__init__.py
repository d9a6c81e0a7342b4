"""The self-contained `report.html`."""

from fedflock.runs.report.pictures import Example
from fedflock.runs.report.run import render_report

__all__ = ["Example", "render_report"]
