import base64
import io

import numpy as np
import pytest
from PIL import Image
from report.report_examples import Page, example_metrics

from fedflock.runs.report import render_report
from fedflock.runs.report.confusion import Confusion, Mistake
from fedflock.runs.report.pages import byte_size, points


def page_of(metrics, settings="seed = 0"):
    return Page(render_report(metrics, settings))


def test_the_headline_has_its_interval_and_protocol():
    text = page_of(example_metrics(accuracy=0.9, interval=(0.85, 0.931))).text
    assert "90.0% accuracy on unseen people, one test split" in text
    assert "95% interval 85.0% to 93.1%, from 60 test images of 7 people." in text
    assert "The same people may be" not in text


def test_a_split_by_image_is_not_passed_off_as_unseen_people():
    text = page_of(example_metrics(unseen_people=False, protocol="unseen images")).text
    assert "The same people may be in training and in test." in text
    assert "unseen people" not in text


def test_tables_hold_the_figures():
    sites = [
        {"name": "north", "samples": 1200, "federated": 0.8, "alone": 0.825},
        {"name": "south", "samples": 5, "federated": 1, "alone": None},
    ]
    metrics = example_metrics(confusion=[[28, 2], [5, 25]])
    page = page_of(metrics.model_validate(metrics.model_dump() | {"sites": sites}))
    assert ["north", "1,200", "80.0%", "82.5%", "\N{MINUS SIGN}2.5"] in page.rows
    assert ["south", "5", "100.0%", "\N{EN DASH}", "\N{EN DASH}"] in page.rows
    assert ["Each site alone", "50.0%"] in page.rows
    assert ["dog", "5", "25"] in page.rows
    assert ["dog", "cat", "5", "16.7%"] in page.rows
    assert "2 MB" in page.text


def test_trials_are_ranked_by_rounds_then_loss_with_failures_last():
    page = page_of(example_metrics())
    start = page.rows.index(["Trial", "network.learning_rate", "Rounds", "Loss"])
    assert [row[:3] for row in page.rows[start + 1 :]] == [
        ["1", "0.001", "6"],
        ["3", "0.003", "2"],
        ["2", "0.002", "2"],
    ]
    assert page.rows[-1][-1] == "failed"
    assert "3 trials by tpe, of which 1 failed." in page.text


@pytest.mark.parametrize(
    "name", ["<script>alert(1)</script>", '"><img src=x>', "$x$", "=1+1", "{{ 7 }}", "笑顔", "سعيد"]
)
def test_names_stay_text(name):
    plain = page_of(example_metrics(notes=["a note"]))
    page = page_of(example_metrics((name, "dog"), (name, "south"), notes=[name]), name)
    assert page.tags == plain.tags
    assert [name, "9"] in [row[:2] for row in page.rows]
    assert [name, "30"] in [row[:2] for row in page.rows]


def test_names_that_are_not_text_can_still_be_saved():
    html = render_report(example_metrics(), "layout = 'a\udcff\x00b'")
    assert "a\ufffd\ufffdb".encode() in html.encode()


def test_a_large_run_is_whole_small_and_self_contained():
    labels, sites = [f"label {n}" for n in range(100)], [f"site {n}" for n in range(1000)]
    html = render_report(example_metrics(labels, sites, trials=500), "")
    page = Page(html)
    assert {*labels, *sites, *map(str, range(1, 501))} <= {row[0] for row in page.rows}
    assert "988 more" in page.text
    assert len(html) < 500_000
    assert not {"script", "link", "iframe"} & set(page.tags)
    (source,) = (value for key, value in page.attributes if key in ("src", "href"))
    assert source.startswith("data:image/png")
    assert "url(" not in html


def test_a_masked_run_says_why_no_site_is_listed():
    metrics = example_metrics()
    assert "Replies were masked" in page_of(metrics.model_copy(update={"sites": []})).text


def test_sections_with_nothing_to_show_are_left_out():
    metrics = example_metrics(sites=["only"], trials=0, baseline=None, curve=[], reliability=[])
    page = page_of(metrics)
    assert "No search was run." in page.text
    assert "federated and alone" not in page.text
    assert "figure" not in page.tags


def test_the_same_metrics_give_the_same_page():
    labels = [str(n) for n in range(30)]
    assert render_report(example_metrics(labels), "") == render_report(example_metrics(labels), "")


def test_mistakes_leave_out_the_diagonal():
    confusion = Confusion("abc", [[9, 1, 0], [0, 0, 0], [3, 0, 1]])
    assert confusion.commonest_mistakes() == [Mistake("c", "a", 3, 0.75), Mistake("a", "b", 1, 0.1)]


def test_the_picture_has_a_pixel_for_each_cell():
    content = base64.b64decode(Confusion("ab", [[4, 0], [1, 3]]).picture().partition(",")[2])
    opacity = np.array(Image.open(io.BytesIO(content)).convert("RGBA"))[..., 3]
    assert opacity.tolist() == [[255, 0], [128, 221]]


def test_numbers_are_rounded_before_their_unit_or_sign_is_chosen():
    assert [byte_size(n) for n in (0, 999, 999_700, 12_345_678)] == [
        "0 B",
        "999 B",
        "1 MB",
        "12.3 MB",
    ]
    assert [points(d) for d in (0.0123, -0.0001)] == ["+1.2", "0.0"]
