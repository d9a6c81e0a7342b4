"""The self-contained `report.html`."""

from html import escape

from fedflock.runs.metrics import Metrics


def render_report(metrics: Metrics, settings_toml: str) -> str:
    return f"<!doctype html><p>{escape(metrics.headline())}<pre>{escape(settings_toml)}</pre>"
