import pytest
from report.report_examples import Page, example_metrics

from fedflock.comparison.folder import Study
from fedflock.comparison.report import render_comparison
from fedflock.comparison.results import summarise
from fedflock.comparison.runner import Run
from fedflock.comparison.tables import csv_files, summary_lines
from fedflock.runs.metrics import Baseline
from fedflock.settings import resolve, with_values

SETTINGS = resolve(None, {"learner": "network", "sites": 2})
ACCURACIES = {
    "psoga": (0.7, 0.9),
    "tpe": (0.9, 0.95),
    "random": (0.6, 0.7),
    "untuned": (0.5, 0.5),
    "pooled": (0.7, 0.9),
}


def compared(tested_alone=60, pooled_work=1000, note="Trained alone."):
    metrics = example_metrics()
    baseline = Baseline(samples=tested_alone, federated=0.75, alone=0.5, note=note)

    def run(name, seed):
        work = pooled_work if name == "pooled" else 1000
        changes = {
            "accuracy": ACCURACIES[name][seed],
            "baseline": baseline if name == "psoga" and tested_alone else None,
            "cost": metrics.cost.model_copy(update={"images_trained": work}),
        }
        return Run(with_values(SETTINGS, {"seed": seed}), metrics.model_copy(update=changes))

    study = Study(methods=["psoga", "tpe"], seeds=[0, 1], fingerprint="", settings=SETTINGS)
    return summarise(study, {name: [run(name, 0), run(name, 1)] for name in ACCURACIES})


def gains(comparison):
    return {(test.method, test.against): round(test.difference, 6) for test in comparison.tests}


def test_the_first_method_meets_all_and_the_others_meet_the_baselines():
    comparison = compared()
    assert list(comparison.methods) == [*ACCURACIES, "alone"]
    assert list(gains(comparison).items()) == [
        (("psoga", "tpe"), -0.125),
        (("psoga", "random"), 0.15),
        (("psoga", "untuned"), 0.3),
        (("psoga", "pooled"), 0),
        (("psoga", "alone"), 0.3),
        (("tpe", "random"), 0.275),
        (("tpe", "untuned"), 0.425),
        (("tpe", "pooled"), 0.125),
        (("tpe", "alone"), 0.425),
    ]
    assert comparison.methods["psoga"].deviation == pytest.approx(0.02**0.5)
    (note,) = comparison.notes
    assert "Wilcoxon's test cannot reach p < 0.05" in note
    assert "takes 9 or more" in note


def test_sites_alone_are_only_ever_tested_on_their_own_images():
    comparison = compared(tested_alone=20)
    assert gains(comparison)["psoga", "alone"] == 0.25
    assert ("tpe", "alone") not in gains(comparison)
    assert "Only some sites trained alone" in comparison.notes[-1]


def test_a_missing_baseline_and_unequal_work_are_said():
    comparison = compared(tested_alone=0, pooled_work=500)
    assert "alone" not in comparison.methods
    assert comparison.notes[1] == "pooled did 50% of the work of random search."
    assert "baseline is missing" in comparison.notes[2]


def test_tables_keep_numbers_as_numbers_and_text_as_text():
    tables = csv_files(compared(note="=1+1"))
    assert tables["summary.csv"].splitlines()[-1] == "alone,2,0.5,0,0.5,0.5,'=1+1"
    assert tables["tests.csv"].splitlines()[1].startswith("psoga,tpe,-0.125,")
    assert tables["results.csv"].splitlines()[-1] == "alone,1,0.5,60,,,,"


def test_the_page_and_the_terminal_give_the_same_figures():
    comparison = compared(note="<script>")
    page = Page(render_comparison(comparison, "seed = 0"))
    assert ["psoga", "80.0%", "± 14.1", "3", "1,000"] in page.rows
    assert ["psoga", "pooled", "identical", "0.0"] in [row[:4] for row in page.rows]
    assert ["1", "90.0%", "95.0%", "70.0%", "50.0%", "90.0%", "50.0%"] in page.rows
    assert "Passes over the training data" in page.text
    assert "script" not in page.tags
    assert "  pooled    80.0% ± 14.1  psoga   0.0: identical" in summary_lines(comparison)
