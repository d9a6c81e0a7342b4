import numpy as np
import pytest
from data.data_files import skipped_names

from fedflock.data import read
from fedflock.errors import FedflockError

FACES = np.random.default_rng(0).integers(0, 256, (4, 48, 48), dtype=np.uint8)
PIXELS = [" ".join(map(str, face.ravel())) for face in FACES]
ROWS = [
    f"0,{PIXELS[0]},Training",
    f"3,{PIXELS[1]},PublicTest",
    f"4,{PIXELS[2]},Training",
    f"6,{PIXELS[3]},PrivateTest",
]
VOTES = [
    "Training,a.png,0,5,0,0,5,0,0,0,0,0",
    "PublicTest,b.png,1,0,0,0,0,0,0,9,0,0",
    "Training,,0,0,0,0,0,0,0,0,0,10",
    "PrivateTest,d.png,1,0,0,0,0,0,9,0,0,0",
]


def write(folder, rows=ROWS, votes=None):
    (folder / "fer2013.csv").write_text("\n".join(["emotion,pixels,Usage", *rows]))
    if votes:
        header = (
            "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,"
            "contempt,unknown,NF"
        )
        (folder / "fer2013new.csv").write_text("\n".join([header, *votes]))
    return folder


def summary(catalogue):
    return [f"{sample.row} {sample.label} {sample.part}" for sample in catalogue.samples]


@pytest.mark.parametrize(("given", "votes"), [(".", None), ("fer2013.csv", VOTES)])
def test_fer2013(tmp_path, given, votes):
    catalogue = read(write(tmp_path, votes=votes) / given)
    assert summary(catalogue) == ["0 angry train", "1 happy val", "2 sad train", "3 neutral test"]
    np.testing.assert_array_equal(catalogue.pixels, FACES)
    assert ("FER+" in "".join(catalogue.notes)) == bool(votes)


@pytest.mark.parametrize("given", [".", "fer2013new.csv"])
def test_fer_plus_takes_the_first_top_vote(tmp_path, given):
    catalogue = read(write(tmp_path, votes=VOTES) / given)
    assert (catalogue.reading, summary(catalogue)) == ("FER+", ["0 happy train", "3 fear test"])


@pytest.mark.parametrize(
    "row",
    [
        "0,1 2 3,Training",
        "0,,Training",
        f"0,{'256 ' * 2304},Training",
        f"0,{'-1 ' * 2304},Training",
        f"0,{'x ' * 2304},Training",
        f"7,{PIXELS[0]},Training",
        f"0,{PIXELS[0]},Later",
    ],
    ids=range(7),
)
def test_a_malformed_row_is_named_and_shifts_nothing(tmp_path, row):
    catalogue = read(write(tmp_path, [row, *ROWS[1:]], VOTES))
    assert summary(catalogue) == ["3 fear test"]
    assert skipped_names(catalogue) == ["fer2013.csv line 2"]
    np.testing.assert_array_equal(catalogue.pixels[3], FACES[3])


@pytest.mark.parametrize("counts", ["0,0,0,0,0,0,0,0,0,0", "9,x,0,0,0,0,0,0,0,0", "9,1"])
def test_malformed_votes_are_named(tmp_path, counts):
    catalogue = read(write(tmp_path, votes=[f"Training,a.png,{counts}", *VOTES[1:]]))
    assert summary(catalogue) == ["3 fear test"]
    assert skipped_names(catalogue) == ["fer2013new.csv line 2"]


def test_votes_must_pair_with_faces(tmp_path):
    with pytest.raises(FedflockError, match="cannot be paired"):
        read(write(tmp_path, votes=VOTES[:3]))
    (tmp_path / "fer2013.csv").unlink()
    with pytest.raises(FedflockError, match="beside it"):
        read(tmp_path)
