"""The self-contained `report.html`."""

from fedflock.runs.report.run import render_report

__all__ = ["render_report"]
