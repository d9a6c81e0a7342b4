import numpy as np
import pytest
from PIL import Image
from scene_files import SIZE, put

from fedflock.data import read
from fedflock.data.masks import read_mask, sample_mask
from fedflock.data.scene_options import SceneOptions
from fedflock.errors import FedflockError


def bands(*values, size=SIZE):
    """A mask of upright bands."""
    columns = np.array(values, np.uint8)[np.arange(size[0]) * len(values) // size[0]]
    return np.tile(columns, (size[1], 1))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{part}/a.jpg", "masks/{part}/a.png"),
        ("{part}/images/a.png", "{part}/labels/a.png"),
        ("{part}/a.png", "{part}annot/a.png"),
        ("img_dir/{part}/a.png", "ann_dir/{part}/a.bmp"),
        ("{part}/a.png", "{part}/a_mask.png"),
        ("{part}_images/a.png", "{part}_masks/a_mask.gif"),
    ],
)
def test_folders(tmp_path, image, mask):
    for part, value in {"test": 1, "train": 0}.items():
        put(tmp_path, {image.format(part=part): None, mask.format(part=part): bands(0, value)})
    catalogue = read(tmp_path)
    assert [(s.part, s.site, s.shown) for s in catalogue.samples] == [
        ("test", None, (0, 1)),
        ("train", None, (0,)),
    ]
    assert (catalogue.task, catalogue.skipped) == ("masks", [])


@pytest.mark.parametrize(
    ("values", "names", "void", "expected"),
    [
        ((0, 3, 255), "", "auto", {0: "0", 3: "3"}),
        ((0, 3, 255), "", "none", {0: "0", 3: "3", 255: "255"}),
        ((0, 3, 255), "", 3, {0: "0", 255: "255"}),
        ((0, 255), "", "auto", {0: "background", 255: "foreground"}),
        ((0, 255), "Wound", "auto", {0: "background", 255: "wound"}),
        ((0, 255), "skin\nwound", "auto", {0: "skin", 255: "wound"}),
        ((0, 255), "a\nb\nc", "auto", {0: "a", 1: "b", 2: "c"}),
        ((0, 1, 2), "Unlabelled\nsky\nroad", "auto", {1: "sky", 2: "road"}),
        ((0, 7), "0 sky\n7 road", "auto", {0: "sky", 7: "road"}),
        ((0, 1), "# label:color\nsky:0,0,0::\nroad:128,0,0::", "auto", {0: "sky", 1: "road"}),
    ],
)
def test_what_the_values_mean(tmp_path, values, names, void, expected):
    put(tmp_path, {"images/a.png": None, "masks/a.png": bands(*values), "classes.txt": names})
    assert read(tmp_path, scenes=SceneOptions(void=void)).mask_labels == expected


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "LA", "I;16"])
def test_modes_give_the_same_values(tmp_path, mode):
    mask = bands(0, 1, 7, 255)
    image = Image.fromarray(mask.astype(np.uint16) if mode == "I;16" else mask).convert(mode)
    if mode == "P":
        image.putpalette(np.random.default_rng(0).bytes(768))
    image.save(tmp_path / "a.png")
    assert np.array_equal(read_mask(str(tmp_path / "a.png")), mask)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"masks/a.png": np.dstack([bands(0, 128), bands(0), bands(0)])}, "a colour mask"),
        ({"masks/a.jpg": bands(0, 3)}, "save masks as PNG"),
        ({"masks/a.png": bands(0, 85, 170, 255)}, "a class or void"),
        ({"masks/a.png": np.dstack([bands(0, 9)] * 3), "labelmap.txt": "a:0,0,0::"}, "#090909"),
        ({"masks/a.png": bands(0, 1).astype(np.uint16) * 999}, "0 to 255"),
        ({"masks/a.png": bands(0, 1, size=(30, 30))}, "is 30x30, and its image 40x20"),
        ({"masks/a.png": bands(0, 1, 2), "classes.txt": "cat\ndog"}, "data.void=2"),
    ],
)
def test_refusals_name_the_cause(tmp_path, files, message):
    with pytest.raises(FedflockError, match=message):
        read(put(tmp_path, {"images/a.png": None} | files))


def test_black_and_white_jpegs_and_named_colours(tmp_path):
    put(tmp_path, {"a.jpg": bands(0, 255, 0), "images/a.png": None})
    assert np.array_equal(read_mask(str(tmp_path / "a.jpg")), bands(0, 255, 0))
    (tmp_path / "a.jpg").unlink()
    colours = np.array([(200, 0, 9), (0, 0, 0), (7, 7, 7)], np.uint8)
    names = "# label:color_rgb:parts:actions\ncar:200,0,9::\nsky:0,0,0::\nroad:7,7,7::"
    put(tmp_path, {"masks/a.png": colours[bands(2, 0, 1)], "labelmap.txt": names})
    assert np.array_equal(sample_mask(read(tmp_path).samples[0]), bands(2, 0, 1))


def test_a_few_faults_are_named_and_smaller_masks_are_kept(tmp_path):
    put(tmp_path, {f"images/{name}.png": None for name in "abcde"})
    put(tmp_path, {f"masks/{name}.png": bands(0, 1, size=(20, 10)) for name in "abcz"})
    catalogue = read(put(tmp_path, {"masks/d.png": b"broken"}))
    assert len(catalogue.samples) == 3
    assert [name for name, _ in catalogue.skipped] == ["masks/z.png", "images/e.png", "masks/d.png"]


def test_a_label_map_merges_values_or_voids_them(tmp_path):
    put(tmp_path, {"images/a.png": None, "masks/a.png": bands(0, 1, 2), "classes.txt": "a\nb\nc"})
    assert read(tmp_path, label_map={"A": "", "b": "c"}).mask_labels == {1: "c", 2: "c"}


def test_voc_segmentation(tmp_path):
    for name in "ab":
        files = {f"JPEGImages/{name}.jpg": None, f"SegmentationClass/{name}.png": bands(0, 15)}
        put(tmp_path, files | {f"SegmentationObject/{name}.png": bands(0, 1)})
    put(tmp_path, {"ImageSets/Segmentation/val.txt": "b", "ImageSets/Main/val.txt": "a"})
    catalogue = read(tmp_path)
    assert ([s.part for s in catalogue.samples], catalogue.labels) == (
        ["train", "val"],
        ["0", "15"],
    )


def test_camvid_as_published(tmp_path):
    for name in ("test/Seq05VD_f00030", "train/0001TP_006690"):
        put(tmp_path, {f"images/{name}.png": None, f"masks/{name}.png": bands(0, 10, 11)})
    catalogue = read(tmp_path)
    assert [(s.site, s.part) for s in catalogue.samples] == [
        ("seq05vd", "test"),
        ("0001tp", "train"),
    ]
    assert (catalogue.labels, len(catalogue.mask_labels)) == (["bicyclist", "sky"], 11)
