import pytest
from data.data_files import column, skipped_names, touch

from fedflock.data import read
from fedflock.errors import FedflockError


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("KA.AN1.39.tiff NA.FE2.216.tiff", "angry ka, fear na"),
        ("unzipped/KA.HA1.29.tiff unzipped/YM.SU3.60.tiff", "happy ka, surprise ym"),
        ("KA/KA.HA1.29.tiff NA/NA.NE1.199.tiff", "happy ka, neutral na"),
        ("joy/KA.HA1.29.tiff other/KA.SA1.33.tiff", "joy ka, other ka"),
        ("joy/KA.HA1.29.tiff joy/NA.HA1.202.tiff", "joy ka, joy na"),
        ("KDEF/AF01/AF01AFS.JPG KDEF/BF01/BF01DIHL.JPG", "fear f01, disgust f01"),
        ("AM01/AM01SAFR.JPG", "sad m01"),
        ("anger/AF01/AF01ANS.JPG anger/BF01/BF01ANS.JPG", "anger f01, anger f01"),
        ("anger/S010_004_00000017.png fear/S011_003_00000012.png", "anger s010, fear s011"),
        ("happy/S010/006/S010_006_00000015.png", "happy s010"),
        ("away/person01100-90+0.jpg near/personne02146+0+0.jpg", "away person01, near person02"),
        ("up/Person01/person01192+90+0.jpg", "up person01"),
    ],
)
def test_labels_and_subjects(tmp_path, names, expected):
    catalogue = read(touch(tmp_path, *names.split()))
    assert ", ".join(column(catalogue, "label", "subject").values()) == expected


def test_every_jaffe_and_kdef_expression(tmp_path):
    shared = {"AN": "angry", "DI": "disgust", "HA": "happy", "NE": "neutral", "SA": "sad"}
    shared["SU"] = "surprise"
    jaffe = {f"NA.{code}1.9.tiff": label for code, label in (shared | {"FE": "fear"}).items()}
    kdef = {
        f"BM35{code}{angle}.JPG": label
        for code, label in (shared | {"AF": "fear"}).items()
        for angle in ("FL", "HL", "S", "HR", "FR")
    }
    for title, labels in [("JAFFE", jaffe), ("KDEF", kdef)]:
        catalogue = read(touch(tmp_path / title, *labels))
        assert (catalogue.reading, column(catalogue, "label")) == (title, labels)


def test_parts_are_kept_and_misnamed_files_named(tmp_path):
    touch(tmp_path, "train/AF01/AF01ANS.JPG", "test/AM31/AM31HAS.JPG", "test/AM31/AM31H.JPG")
    catalogue = read(tmp_path)
    assert column(catalogue, "part") == {"AF01ANS.JPG": "train", "AM31HAS.JPG": "test"}
    assert skipped_names(catalogue) == ["test/AM31/AM31H.JPG"]


def test_a_renamed_file_among_published_ones_has_no_subject(tmp_path):
    touch(tmp_path, "sad/AF01SAS.JPG", "happy/AF01HAS.JPG", "happy/copy.jpg")
    assert skipped_names(read(tmp_path)) == ["happy/copy.jpg"]


def test_a_template_without_subjects_still_gets_them(tmp_path):
    catalogue = read(touch(tmp_path, "sad/BF07SAS.JPG"), layout="{label}/*")
    assert column(catalogue, "subject") == {"BF07SAS.JPG": "f07"}


def test_pointing_poses(tmp_path):
    poses = {"+15-15": "front", "+30+15": "up", "-90+0": "down", "-15+45": "right", "+0-90": "left"}
    angles = [*poses, "+0+30", "+30+45"]
    touch(tmp_path, *(f"Person03/person03100{angle}.jpg" for angle in angles))
    catalogue = read(touch(tmp_path, "Front/personne03146+0+0.jpg"))
    assert column(catalogue, "label") == {f"person03100{at}.jpg": poses[at] for at in poses}
    assert catalogue.notes[0].startswith("2 frames")
    assert skipped_names(catalogue) == ["Front/personne03146+0+0.jpg"]


def add_sequence(root, sequence, frames, code=None):
    stem = f"S010/{sequence}/S010_{sequence}"
    touch(root, *(f"cohn-kanade-images/{stem}_{frame + 1:08}.png" for frame in range(frames)))
    if code is not None:
        name = f"Emotion/{stem}_{frames:08}_emotion.txt"
        (touch(root, name) / name).write_text(f"   {code}\n")


@pytest.mark.parametrize("given", [".", "cohn-kanade-images"])
def test_ck_plus_sequences(tmp_path, given):
    add_sequence(tmp_path, "001", 6, "2.0000000e+00")
    add_sequence(tmp_path, "002", 6)
    add_sequence(tmp_path, "003", 2, "5.0000000e+00")
    add_sequence(tmp_path, "004", 6, "9")
    catalogue = read(tmp_path / given)
    assert column(catalogue, "label", "subject") == {
        "S010_001_00000001.png": "neutral s010",
        **{f"S010_001_0000000{frame}.png": "contempt s010" for frame in (4, 5, 6)},
        "S010_003_00000001.png": "neutral s010",
        "S010_003_00000002.png": "happy s010",
    }
    assert len(catalogue.skipped) == 1


def test_every_ck_plus_emotion_code(tmp_path):
    for code in range(8):
        add_sequence(tmp_path, f"00{code}", 2, f"{code:.7e}")
    peaks = " ".join(sample.label for sample in read(tmp_path).samples[1::2])
    assert peaks == "neutral angry contempt disgust fear happy sad surprise"


def test_ck_plus_without_its_labels(tmp_path):
    add_sequence(tmp_path, "001", 4)
    with pytest.raises(FedflockError, match="Emotion folder"):
        read(tmp_path)


def test_sets_side_by_side_are_sites(tmp_path):
    add_sequence(tmp_path / "CK", "001", 2, "5")
    touch(tmp_path, "jaffe/KA.AN1.39.tiff", "kdef/AF01/AF01SAS.JPG")
    assert list(column(read(tmp_path), "site", "subject", "label").values()) == [
        "ck s010 neutral",
        "ck s010 happy",
        "jaffe ka angry",
        "kdef f01 sad",
    ]
