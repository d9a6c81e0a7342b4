"""A comparison as CSV files, and as a few lines for the terminal."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from fedflock.comparison.results import Comparison
from fedflock.metrics.scored import opening
from fedflock.runs.report.pages import points
from fedflock.spreadsheets import text_cell


def csv_files(comparison: Comparison) -> dict[str, str]:
    methods = comparison.methods.values()
    outcomes = [(method.name, outcome) for method in methods for outcome in method.outcomes]
    tables: dict[str, list[dict[str, Any]]] = {
        "summary.csv": [
            {
                "method": method.name,
                "seeds": len(method.outcomes),
                f"mean_{comparison.measure}": method.mean,
                "standard_deviation": method.deviation,
                "lowest": min(method.figures),
                "highest": max(method.figures),
                "description": method.description,
            }
            for method in methods
        ],
        "results.csv": [
            {
                "method": name,
                "seed": outcome.seed,
                comparison.measure: outcome.figure,
                "test_images": outcome.test_images,
                **outcome.companions,
                "trials": outcome.trials,
                "images_trained": outcome.images_trained,
            }
            for name, outcome in outcomes
        ],
        "tests.csv": [test.model_dump() | {"verdict": test.verdict} for test in comparison.tests],
        "convergence.csv": [
            {"method": name, "seed": outcome.seed, "work": work, "best_validation_loss": loss}
            for name, outcome in outcomes
            for work, loss in outcome.convergence
        ],
    }
    return {name: _csv(rows) for name, rows in tables.items() if rows}


def summary_lines(comparison: Comparison) -> list[str]:
    first = next(iter(comparison.methods))
    tests = {test.against: test for test in comparison.tests if test.method == first}
    width = max(map(len, comparison.methods))
    title = opening(comparison.title)
    lines = [f"{title} on {comparison.protocol}, over {len(comparison.seeds)} seeds:"]
    for name, method in comparison.methods.items():
        line = f"  {name:{width}}  {method.mean:6.1%} ± {100 * method.deviation:<4.1f}"
        if test := tests.get(name):
            line += f"  {first} {points(test.difference):>5}: {test.verdict}"
        lines.append(line.rstrip())
    return lines + comparison.notes


def _csv(rows: Sequence[Mapping[str, Any]]) -> str:
    table = csv.writer(text := io.StringIO(), lineterminator="\n")
    table.writerow(rows[0])
    table.writerows([_cell(value) for value in row.values()] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.8g}"
    return text_cell(value) if isinstance(value, str) else value
