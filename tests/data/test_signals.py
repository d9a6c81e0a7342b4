import numpy as np
import pytest

from fedflock.data import read
from fedflock.data.feature_tables import TableColumns
from fedflock.data.numbers import numbers, seconds
from fedflock.data.recordings import read_recording
from fedflock.errors import FedflockError


def write(root, **files):
    for name, text in files.items():
        (path := root / f"{name.replace('__', '/')}.csv").parent.mkdir(exist_ok=True)
        path.write_text(text)
    return root


def listed(recording):
    return {name: [part.tolist() for part in channel] for name, channel in recording.items()}


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        ("1.5||NaN|#N/A|inf", ",", [1.5, *[np.nan] * 4]),
        ("1,5|1,250", "\t", [1.5, 1.25]),
        ("1,250", ";", [1.25]),
        ("1.234,5|2,5", ";", [1234.5, 2.5]),
        ("1,234.5|1,250", ",", [1234.5, 1250]),
        ("1 234,5|\N{MINUS SIGN}2", ";", [1234.5, -2]),
    ],
)
def test_numbers(cells, delimiter, expected):
    np.testing.assert_equal(numbers(cells.split("|"), delimiter, str), expected)


@pytest.mark.parametrize(("cell", "message"), [("1,250", "may mark decimals"), ("7x", "'7x'")])
def test_doubtful_numbers_stop_the_reading(cell, message):
    with pytest.raises(FedflockError, match=message):
        numbers(["2", cell], ",", str)


@pytest.mark.parametrize(
    "cells",
    [
        "10,5|12,5",
        "1700000000|1700000002",
        "1700000000000|1700000002000",
        "2026-01-01T23:59:59Z|2026-01-02T01:00:01+01:00",
        "01/02/2026 23:59:59|02/02/2026 00:00:01",
        "02/01/2026 11:59:59 PM|02/02/2026 12:00:01 AM",
        "12.01.2026 23:59:59|13.01.2026 00:00:01",
        "23:59:59|00:00:01",
        "46027.5|46027.50002315",
    ],
)
def test_two_seconds_however_they_are_spelt(cells):
    assert np.diff(seconds(cells.split("|"), ";", str)).tolist() == [2]


@pytest.mark.parametrize(
    ("early", "late"), [("100.0", "110.0"), ("2026-01-01 10:00:00", "2026-01-01 10:00:10")]
)
def test_e4_channels_share_one_clock(tmp_path, early, late):
    write(
        tmp_path, HR=f"{late}\n1\n70\n71\n", eda=f"{early}\n4,0\n0,5\n\n0,6\n", TEMP="", ACC="1,2"
    )
    write(tmp_path, IBI=f"{early}, IBI\n3.5,0.8\n")
    assert listed(read_recording(tmp_path)) == {
        "eda": [[0, 0.25], [0.5, 0.6]],
        "hr": [[10, 11], [70, 71]],
        "ibi": [[3.5], [0.8]],
    }


def test_a_csv_keeps_signals_and_drops_what_tells_the_label_or_the_time(tmp_path):
    rows = "6000;72;;1;2;b;3\n5000;70;800;0;1;a;3\n7000;;;1;3;c;2,5"
    header = "time_ms;Heart Rate (bpm);RR;label;tick;note;grip"
    write(tmp_path, a=f"Export\n{header}\n{rows}".replace("1;2;b", "1;0;b"))
    assert listed(read_recording(tmp_path / "a.csv")) == {
        "grip": [[0, 1, 2], [3, 3, 2.5]],
        "hr": [[0, 1], [70, 72]],
        "ibi": [[0], [0.8]],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,hr\n0,70\n1,7O", "line 3 has '7O'"),
        ("time,hr\n0,70\n1700000000,70", "limit is 31"),
        ("time,hr\n0,70,5", "more cells than the header"),
        ("time,hr\n", "holds no signal"),
        ("when,hr\n0,70", "no time column"),
    ],
)
def test_faulty_recordings(tmp_path, text, message):
    with pytest.raises(FedflockError, match=message):
        read_recording(write(tmp_path, a=text) / "a.csv")


def test_stages_become_windows(tmp_path):
    rows = "Ann,one,Calm,0,40\nAnn,two,tense,10,20\nbob,,calm,100,165\ncy,,calm,0,9"
    write(tmp_path, labels=f"subject,recording,label,start_s,end_s\n{rows}")
    catalogue = read(write(tmp_path, ann__one="", ann__two="", Bob__HR=""))
    found = [
        (s.recording.removeprefix(str(tmp_path)), s.label, s.second) for s in catalogue.samples
    ]
    assert found == [
        *[("/Bob", "calm", second) for second in range(130, 166, 5)],
        *[("/ann/one.csv", "calm", second) for second in range(20, 41, 5)],
        *[("/ann/two.csv", "tense", second) for second in (15, 20)],
    ]
    assert [entry.name for entry in catalogue.skipped] == ["labels.csv line 5"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a,x,0,60\na,y,30,90", "overlaps line 2"), ("a,x,9,3", "later end"), ("a,x,0,", "later end")],
)
def test_faulty_stages(tmp_path, rows, message):
    with pytest.raises(FedflockError, match=message):
        read(write(tmp_path, a="", labels=f"subject,label,start_s,end_s\n{rows}"))


TABLE = "id;Person;Class;Mood;AU 1;AU 2;hr;note\n1;Ann;x;up;0,5;1;70;hi\n2;Bob;y;down;;2;71;ho"


@pytest.mark.parametrize(
    ("options", "columns", "labels"),
    [
        ({}, ["au_1", "au_2", "hr"], ["x", "y"]),
        ({"label_column": "mood", "features": "au*"}, ["au_1", "au_2"], ["up", "down"]),
        ({"features": "AU 2:hr"}, ["au_2", "hr"], ["x", "y"]),
    ],
)
def test_feature_tables(tmp_path, options, columns, labels):
    catalogue = read(write(tmp_path, t=TABLE), columns=TableColumns(**options))
    assert (catalogue.task, list(catalogue.columns)) == ("table", columns)
    assert [(s.label, s.subject) for s in catalogue.samples] == [
        *zip(labels, ["ann", "bob"], strict=True)
    ]
    assert catalogue.columns["au_2"].tolist() == [1, 2]


@pytest.mark.parametrize(("other", "expected"), [("0,5", 1200), ("0.5", 1.2)])
def test_a_point_groups_thousands_only_beside_decimal_commas(tmp_path, other, expected):
    columns = read(write(tmp_path, t=f"label;a;b\nx;1.200;{other}")).columns
    assert columns["a"][0] == pytest.approx(expected)


def test_a_mistyped_column_lists_the_nearest(tmp_path):
    with pytest.raises(FedflockError, match="did you mean au_"):
        read(write(tmp_path, t=TABLE), columns=TableColumns(features="au1"))


def test_a_manifest_with_a_misnamed_path_is_no_feature_table(tmp_path):
    with pytest.raises(FedflockError, match="no path column"):
        read(write(tmp_path, t="photo,label,age\na.jpg,x,30"))
