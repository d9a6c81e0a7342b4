import pytest
from data.data_files import column, skipped_names, touch

from fedflock.data import read
from fedflock.errors import FedflockError


def test_fields_are_read_and_misfits_counted(tmp_path):
    touch(tmp_path, "North/Happy/Ann_1_x.JPG", "south/sad/007_2.jpg", "south/sad/odd.jpg")
    catalogue = read(tmp_path, layout="{site}/{label}/{subject}_*.jpg")
    assert column(catalogue, "site", "label", "subject") == {
        "Ann_1_x.JPG": "north happy ann",
        "007_2.jpg": "south sad 007",
    }
    assert skipped_names(catalogue) == ["south/sad/odd.jpg"]
    assert "1 of 3" in catalogue.notes[0]


@pytest.mark.parametrize(
    ("layout", "name", "expected"),
    [
        ("{split}/{label}/", "Testing/cat/a.jpg", "cat None test"),
        (".\\{subject}\\{label}.png", "ann/cat.png", "cat ann None"),
        ("{subject}/{label}", "ann/cat.png", "cat ann None"),
        ("{label}/**/*", "cat/x/y/a.jpg", "cat None None"),
        ("{subject}/{subject}_{label}.jpg", "a_b/A_B_cat.jpg", "cat a_b None"),
        ("{label} (*).jpg", "cat (1).jpg", "cat None None"),
        ("*_{label}.jpg", "a_b_cat.jpg", "cat None None"),
    ],
)
def test_template_forms(tmp_path, layout, name, expected):
    catalogue = read(touch(tmp_path, name), layout=layout)
    assert list(column(catalogue, "label", "subject", "part").values()) == [expected]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("{lable}/*", "did you mean label"),
        ("{label/*", "unmatched brace"),
        ("{subject}/*", "has no {label}"),
        ("", "has no {label}"),
        ("{label}{subject}/*", "where a field ends"),
        ("/data/{label}/*", "relative"),
        ("{label}/*.png", "fits no image.*cat/a.jpg"),
        ("{split}/{label}.jpg", "not train, val or test"),
    ],
)
def test_bad_templates(tmp_path, layout, message):
    with pytest.raises(FedflockError, match=message):
        read(touch(tmp_path, "cat/a.jpg"), layout=layout)
