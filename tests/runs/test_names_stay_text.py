"""Labels, sites and files with awkward names, from the data to the report and to `predict`."""

import csv
import io
from pathlib import Path

import pytest
from desk import FOREST, NETWORK, SCENES
from report.report_examples import Page
from scenes import write_masks, write_objects
from synthetic import write_images
from typer.testing import CliRunner
from wearables import write_recordings, write_table

import fedflock
from fedflock.cli.commands import app

LABELS = ("<script>", "=1+1", "../x")
CELLS = {"<script>", "'=1+1", "../x"}
FILE = "=2+2<script>"
ENOUGH_FOR_BOXES = {
    "network.rounds": 10,
    "network.learning_rate": 0.05,
    "network.batch_size": 2,
    "network.width": 16,
}


def images(data):
    write_images(data, people=3, each=2)
    renames = zip(("left", "right", "up"), LABELS, strict=True)
    return data, NETWORK | {"data.label_map": dict(renames)}, next(data.rglob("*.png"))


def signals(data):
    labels = write_recordings(data, people=3) / "labels.csv"
    text = labels.read_text().replace("calm,0", f"{LABELS[0]},0")
    labels.write_text(text.replace("calm", LABELS[1]).replace("tense", LABELS[2]))
    return data, FOREST, data / "P0"


def table(data):
    file = write_table(data / "rows.csv", people=3)
    renames = {",x,-": f",{LABELS[0]},-", ",x,": f",{LABELS[1]},", ",y,": f",{LABELS[2]},"}
    for old, new in renames.items():
        file.write_text(file.read_text().replace(old, new))
    return file, FOREST | {"data.label_column": "Mood", "data.subject_column": "Who"}, file


def scenes(write, background, data):
    write(data, images=21)
    (data / "classes.txt").write_text("\n".join([*background, *LABELS]))
    for site, name in enumerate(("<script>", "=1+1", "{{ 7 }}")):
        (data / f"site{site}").rename(data / name)
    return data, SCENES | ENOUGH_FOR_BOXES, next(data.rglob("images/0000.png"))


def objects(data):
    return scenes(write_objects, [], data)


def masks(data):
    return scenes(write_masks, ["background"], data)


@pytest.mark.parametrize("write", [images, signals, table, objects, masks])
def test_from_the_data_to_the_report_and_the_predictions(write, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "data").mkdir()
    monkeypatch.chdir(home)
    data, settings, sample = write(Path("data"))
    metrics = fedflock.train(data, "run", set=settings | {"alone": 0}, search="none", quiet=True)
    assert set(LABELS) <= set(metrics.data.labels)

    page = Page(Path("run/report.html").read_text())
    assert "script" not in page.tags
    assert {*LABELS, *(site.name for site in metrics.sites)} <= {row[0] for row in page.rows}

    given = sample.rename(FILE + sample.suffix)
    printed = CliRunner().invoke(app, ["predict", "run", str(given), "--quiet"]).stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert {row["path"] for row in rows} == {f"./{given}"}
    assert {row["label"] for row in rows if "label" in row} <= CELLS

    written = {Path(row["mask"]) for row in rows if "mask" in row}
    assert written == ({Path("predicted-masks", given)} if write is masks else set())
    others = {
        path for path in Path().rglob("*") if path.parts[0] not in ("data", "run", given.name)
    }
    assert {path for path in others if path.is_file()} == written
    assert list(tmp_path.iterdir()) == [home]
