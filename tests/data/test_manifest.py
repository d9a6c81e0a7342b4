import csv

import pytest
from data.data_files import column, skipped_names, touch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedflock.data import read
from fedflock.data.tables import open_table
from fedflock.errors import FedflockError

CLEAN = "path,label,subject,site,split\nx/a.jpg,happy,NA,n,train\nx/b.jpg,sad,007,s,test\n"


@pytest.fixture
def manifest(tmp_path):
    touch(tmp_path, *(f"x/{name}.jpg" for name in "abcd"))

    def write(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return tmp_path / "labels.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("x/", "./x/"),
        CLEAN.replace("\n", "\r\n\r\n,,,,\r\n"),
        CLEAN.replace("\n", ",,\r"),
        CLEAN.replace("path,label,subject", '"File Name",LABEL,Subject ID'),
        "\ufeff" + CLEAN,
        "Study 4, visit 2\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("label", "Emotion"),
        CLEAN + CLEAN,
    ],
)
def test_saved_forms_read_alike(manifest, text):
    path = manifest(text)
    assert read(path).samples == read(path.parent).samples
    assert column(read(path), "label", "subject", "site", "part") == {
        "a.jpg": "happy na n train",
        "b.jpg": "sad 007 s test",
    }


def test_bad_rows_are_skipped_and_named(manifest):
    rows = ["x/a.jpg,cat", "gone.jpg,cat", "x/b.jpg", ",cat", "x/c.jpg,cat,dog"]
    catalogue = read(manifest("\n".join(["path,label", *rows, "x/d.jpg,cat", "x/d.jpg,dog"])))
    assert column(catalogue, "label") == {"a.jpg": "cat"}
    names = ["gone.jpg", "x/b.jpg", "labels.csv line 5", "x/c.jpg", "x/d.jpg", "x/d.jpg"]
    assert skipped_names(catalogue) == names


@pytest.mark.parametrize("gap", ["", "nan", "NaN", "n/a", "#N/A", "#DIV/0!", "#NAME?", "NULL"])
def test_a_gap_is_neither_a_subject_nor_a_label(manifest, gap):
    catalogue = read(manifest(CLEAN + f"x/c.jpg,sad,{gap},s,test\nx/d.jpg,{gap},007,s,test\n"))
    assert sorted(skipped_names(catalogue)) == ["x/c.jpg", "x/d.jpg"]


def test_control_characters_do_not_make_a_new_label(manifest):
    catalogue = read(manifest("path,label\nx/a.jpg,cat\nx/b.jpg,cat\0"))
    assert skipped_names(catalogue) == ["x/b.jpg"]


def test_na_is_a_person_but_not_a_label(manifest):
    catalogue = read(manifest("path,label,subject\nx/a.jpg,a,NA\nx/b.jpg,a,Nan\nx/c.jpg,NA,Nan"))
    assert column(catalogue, "subject") == {"a.jpg": "na", "b.jpg": "nan"}
    assert "NA is read as one person" in catalogue.notes[0]


@pytest.mark.parametrize(
    ("cell", "name"),
    [("12.0", "12"), ("1.2E+01", "12"), ("1.10", "1.10"), ("1.25e+01", "1.25e+01"), ("1e5", "1e5")],
)
def test_whole_numbers_written_as_floats(manifest, cell, name):
    catalogue = read(manifest(f"path,label,subject,site\nx/a.jpg,{cell},{cell},{cell}"))
    assert column(catalogue, "label", "subject", "site") == {"a.jpg": f"{name} {name} {name}"}


def test_names_that_differ_only_in_punctuation_are_pointed_out(manifest):
    rows = "path,label,subject,site\nx/a.jpg,-1,p_1,south\nx/b.jpg,1,p-1,south."
    subjects, sites = read(manifest(rows)).notes
    assert "subjects 'p-1' and 'p_1'" in subjects
    assert "sites 'south' and 'south.'" in sites


def test_absolute_paths_and_paths_above_the_manifest(tmp_path):
    path = touch(tmp_path, "x/a.jpg", "x/b.jpg", "lists/set.CSV") / "lists/set.CSV"
    path.write_text(f"path,label\n{tmp_path}/x/a.jpg,cat\n../x/b.jpg,dog")
    paths = [sample.path for sample in read(path).samples]
    assert paths == [str(tmp_path / "x/a.jpg"), str(tmp_path / "x/b.jpg")]


def test_a_blank_split_is_train_and_unused_columns_are_noted(manifest):
    catalogue = read(manifest("path,label,split,who\nx/a.jpg,cat,,ann\nx/b.jpg,cat,test,bob"))
    assert column(catalogue, "part") == {"a.jpg": "train", "b.jpg": "test"}
    assert "who" in catalogue.notes[0]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "is empty"),
        ("path,label\n", "utf-8", "no usable sample"),
        ("path,label\ngone.jpg,cat", "utf-8", "gone.jpg: file not found"),
        ("path,mood\nx/a.jpg,cat", "utf-8", "no label column"),
        ("path,label,Label\nx/a.jpg,cat,dog", "utf-8", "more than one label"),
        ('path,label\nx/a.jpg,"cat\nx/b.jpg,dog\n', "utf-8", "line 2.*quotation"),
        ('path,label,note\nx/a.jpg,cat,"ok\nx/b.jpg,dog,"ok\n', "utf-8", "line 2.*quotation"),
        ('path,"label\nx/a.jpg,cat\n', "utf-8", "line 1.*quotation"),
        (CLEAN.replace("test", "later"), "utf-8", "line 3 has the split 'later'"),
        (CLEAN.replace("007", ""), "utf-8", "subject is missing for 1 of 2"),
        (CLEAN.replace(",s,", ",,"), "utf-8", "site is missing for 1 of 2"),
        (CLEAN.replace("sad", "col\u00e8re"), "cp1252", "not UTF-8"),
        (CLEAN, "utf-16", "not UTF-8"),
    ],
)
def test_unusable_manifests_name_the_cause(manifest, text, encoding, message):
    with pytest.raises(FedflockError, match=message):
        read(manifest(text, encoding))


def test_a_broken_manifest_does_not_turn_its_image_folder_into_a_label(manifest):
    with pytest.raises(FedflockError, match="no label column"):
        read(manifest("path,mood\nx/a.jpg,cat").parent)


def test_two_manifests_are_both_named(manifest, tmp_path):
    (tmp_path / "more.csv").write_text(CLEAN)
    with pytest.raises(FedflockError, match=r"labels\.csv or more\.csv"):
        read(manifest(CLEAN).parent)


def test_a_manifest_that_contradicts_class_folders(manifest, tmp_path):
    touch(tmp_path, "cat/a.jpg", "dog/b.jpg")
    path = manifest("path,label\ncat/a.jpg,dog\ndog/b.jpg,cat")
    with pytest.raises(FedflockError, match=r"dog by the manifest.*cat by its folder"):
        read(tmp_path)
    assert column(read(path), "label") == {"a.jpg": "dog", "b.jpg": "cat"}


def test_an_unrelated_table_leaves_class_folders_readable(tmp_path):
    (touch(tmp_path, "cat/a.jpg", "dog/b.jpg") / "ages.csv").write_text("name,age\nann,3")
    catalogue = read(tmp_path)
    assert len(catalogue.samples) == 2
    assert "ages.csv" in catalogue.notes[0]


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(
    st.lists(st.tuples(*[st.text('a0\u00e9,;\t"| ', min_size=1).filter(str.strip)] * 2)),
    st.sampled_from(",;\t|"),
)
def test_tables_return_what_a_csv_writer_wrote(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("x", "y"), *rows])
    cells = [row.cells for row in open_table(path, ("x", "y")).rows()]
    assert cells == [{"x": x.strip(), "y": y.strip()} for x, y in rows]
