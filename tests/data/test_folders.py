import os
from pathlib import Path

import pytest
from data.data_files import column, skipped_names, touch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedflock.data import Sample, read
from fedflock.data.names import fold
from fedflock.errors import FedflockError


def test_class_folders_give_sorted_samples_with_absolute_paths(tmp_path, monkeypatch):
    touch(tmp_path, "set/sad/b.PNG", "set/happy/a.jpg", "set/happy/notes.txt")
    monkeypatch.chdir(tmp_path)
    catalogue = read(Path("set"))
    assert catalogue.samples == [
        Sample(str(tmp_path / "set/happy/a.jpg"), "happy"),
        Sample(str(tmp_path / "set/sad/b.PNG"), "sad"),
    ]
    assert (catalogue.skipped, catalogue.notes) == ([], [])


@pytest.mark.parametrize("wrapper", ["", "archive/", "archive/archive/", "archive/images/"])
def test_parts_labels_and_subjects(tmp_path, wrapper):
    names = ["Training/Happy/Ann/a.jpg", "valid/happy/BOB /b.jpg", "test_set/SAD/bob/c.jpg"]
    touch(tmp_path, *(wrapper + name for name in names))
    assert column(read(tmp_path), "part", "label", "subject") == {
        "a.jpg": "train happy ann",
        "b.jpg": "val happy bob",
        "c.jpg": "test sad bob",
    }


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("bus/a.jpg train/b.jpg", ["bus None None", "train None None"]),
        ("test/cat/a.jpg test/dog/b.jpg", ["cat None test", "dog None test"]),
        ("front/ann/a.jpg front/bob/b.jpg", ["front ann None", "front bob None"]),
        ("cat/a.jpg", ["cat None None"]),
        ("images/cat/a.jpg images/dog/b.jpg", ["cat None None", "dog None None"]),
        ("train/cat/a.jpg train/dog/b.jpg test/c.jpg", ["cat None train", "dog None train"]),
    ],
)
def test_unusual_but_clear_trees(tmp_path, names, expected):
    catalogue = read(touch(tmp_path, *names.split()))
    assert list(column(catalogue, "label", "subject", "part").values()) == expected


def test_hidden_files_are_silent_and_unreadable_ones_named(tmp_path):
    touch(tmp_path, "cat/a.jpg", "cat/._a.jpg", "cat/Thumbs.db", "__MACOSX/cat/a.jpg", ".x/b.jpg")
    touch(tmp_path, "cat/phone.HEIC", "cover.png")
    (tmp_path / "cat/gone.jpg").symlink_to("nowhere")
    catalogue = read(tmp_path)
    assert column(catalogue, "label") == {"a.jpg": "cat"}
    assert skipped_names(catalogue) == ["cat/gone.jpg", "cat/phone.HEIC", "cover.png"]


def test_a_folder_that_cannot_be_listed_is_named(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if Path(path).name == "dog":
            raise PermissionError(13, "Permission denied")
        return real(path)

    touch(tmp_path, "cat/a.jpg", "dog/b.jpg")
    monkeypatch.setattr(os, "scandir", scandir)
    assert read(tmp_path).skipped == [("dog", "permission denied")]


def test_linked_folders_are_followed_without_looping(tmp_path):
    touch(tmp_path, "set/cat/a.jpg", "elsewhere/b.jpg")
    (tmp_path / "set/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/cat/loop").symlink_to(tmp_path / "set")
    (tmp_path / "set/cat/above").symlink_to(tmp_path)
    assert column(read(tmp_path / "set"), "label") == {"a.jpg": "cat", "b.jpg": "dog"}


def test_a_few_images_without_a_subject_are_skipped(tmp_path):
    touch(tmp_path, "cat/ann/a.jpg", "cat/bob/b.jpg", "dog/ann/c.jpg", "cat/stray.jpg")
    catalogue = read(tmp_path)
    assert set(column(catalogue, "subject").values()) == {"ann", "bob"}
    assert skipped_names(catalogue) == ["cat/stray.jpg"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("", "holds no images"),
        ("cat/a.heic", "convert it"),
        ("a.jpg b.jpg", "have no labels"),
        ("images/a.jpg images/b.jpg", "have no labels"),
        ("train/a.jpg test/b.jpg", "have no labels"),
        ("cat/ann/a.jpg cat/bob/b.jpg dog/c.jpg", "different depths"),
        ("train/cat/ann/a.jpg train/cat/bob/b.jpg test/cat/c.jpg", "different depths"),
        ("x/cat/ann/a.jpg y/dog/bob/b.jpg", "deeper than"),
        ("cat/a.jpg dog/b.jpg test/cat/c.jpg", "a label or another part"),
        ("ann/happy/a.jpg bob/sad/b.jpg", "{subject}/{label}/.* or .*{label}/{subject}/"),
        ("site1/cat/a.jpg site2/dog/b.jpg", "{site}/{label}/"),
        ("cat/train/a.jpg dog/test/b.jpg", "{label}/{split}/"),
    ],
)
def test_unclear_trees_stop_with_the_cause(tmp_path, names, message):
    with pytest.raises(FedflockError, match=message):
        read(touch(tmp_path, *names.split()))


def test_paths_that_are_not_data(tmp_path):
    touch(tmp_path, "faces.zip")
    os.mkfifo(tmp_path / "pipe.csv")
    for name, message in [("gone", "not exist"), ("faces.zip", "unpack"), ("pipe.csv", "neither")]:
        with pytest.raises(FedflockError, match=message):
            read(tmp_path / name)


def test_label_map_renames_merges_and_drops(tmp_path):
    touch(tmp_path, "Happiness/a.jpg", "happy/b.jpg", "other/c.jpg", "Cole\u0300re/d.jpg")
    renames = {"HAPPINESS ": "Happy", "other": "", "col\u00e8re": "angry", "typo": "sad"}
    catalogue = read(tmp_path, label_map=renames)
    assert column(catalogue, "label") == {"a.jpg": "happy", "b.jpg": "happy", "d.jpg": "angry"}
    assert "drops 1 of 4" in catalogue.notes[0]
    assert "typo" in catalogue.notes[1]


@pytest.mark.parametrize("renames", [{"cat": ""}, {"cat": "a", "Cat": "b"}])
def test_label_maps_that_cannot_work(tmp_path, renames):
    with pytest.raises(FedflockError, match="label map"):
        read(touch(tmp_path, "cat/a.jpg"), label_map=renames)


@settings(derandomize=True, deadline=None, database=None)
@given(st.text())
def test_folding_twice_changes_nothing(name):
    assert fold(fold(name)) == fold(name) == fold(f" {name}\t")
