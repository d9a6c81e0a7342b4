import numpy as np
import pytest
from report.report_examples import Page, example_scene_metrics

from fedflock.runs.report import Example, render_report

TASKS = ["objects", "masks"]
PICTURE = np.zeros((8, 12, 3), np.uint8)


def page_of(metrics, examples=()):
    return Page(render_report(metrics, "", examples))


def test_a_detector_is_judged_by_map_and_shows_its_curves():
    page = page_of(example_scene_metrics("objects"))
    assert "50.0% mAP@0.5 on" in page.text
    assert "interval" not in page.text
    assert ["cat", "1", "100.0%", "100.0%", "100.0%", "100.0%"] in page.rows
    assert ["Trained", "mAP@0.5"] in page.rows
    assert ("aria-label", "Precision at IoU 0.5, by recall") in page.attributes
    assert "from a confidence of 0.4" in page.text


def test_thin_and_unfound_labels_are_named_beside_the_headline():
    metrics = example_scene_metrics("objects")
    thin, unfound = metrics.lines("test data")[2:]
    assert (thin[:20], thin[-11:]) == ("Under 5 test objects", ": cat, dog.")
    assert unfound == "Never found at the working threshold: dog."
    assert f"{thin}{unfound}" in page_of(metrics).text


def test_a_segmenter_is_judged_by_mean_iou_and_shows_its_confusion():
    page = page_of(example_scene_metrics("masks"))
    assert "25.0% mean IoU on" in page.text
    assert ["cat", "50.0%", "50.0%", "100.0%", "50.0%"] in page.rows
    assert ["dog", "100", "0"] in page.rows


@pytest.mark.parametrize("task", TASKS)
def test_only_held_out_sites_lift_the_warning_about_cameras(task):
    assert "The same cameras" in page_of(example_scene_metrics(task)).text
    assert "The same cameras" not in page_of(example_scene_metrics(task, unseen_sites=True)).text


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["<script>alert(1)</script>", '"><img src=x>', "{{ 7 }}"])
def test_names_stay_text(task, name):
    plain = page_of(example_scene_metrics(task), [Example("a.png", PICTURE, PICTURE)])
    page = page_of(example_scene_metrics(task, (name, "dog")), [Example(name, PICTURE, PICTURE)])
    assert page.tags == plain.tags
    assert name in [row[0] for row in page.rows]


@pytest.mark.parametrize("task", TASKS)
def test_a_hundred_labels_are_all_listed_in_a_small_page(task):
    labels = [f"label {n}" for n in range(100)]
    html = render_report(example_scene_metrics(task, labels), "")
    assert set(labels) <= {row[0] for row in Page(html).rows}
    assert len(html) < 100_000
