import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scene_files import SIZE, boxes_of, coco, put, voc, yolo

from fedflock.data import read
from fedflock.data.images import decode
from fedflock.data.masks import sample_mask
from fedflock.data.scene_options import SceneOptions
from fedflock.errors import FedflockError

CAT, DOG = ("cat", 4, 2, 20, 10), ("dog", 10, 5, 40, 20)
NAMES = "Cat\ndog\n"
CAT_LINE, DOG_LINE = (yolo([box], ["cat", "dog"]) for box in (CAT, DOG))
ODD_NAMES = ["<script>", "=1+1", "../x", "no", "traffic light", "été"]

quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def spans(side):
    return (
        st.tuples(st.integers(0, side), st.integers(0, side))
        .map(sorted)
        .filter(lambda span: span[1] - span[0] > 1)
    )


boxes = st.builds(
    lambda label, x, y: (label, x[0], y[0], x[1], y[1]),
    st.sampled_from(ODD_NAMES),
    *map(spans, SIZE),
)


def places(catalogue):
    return [(sample.site, sample.subject, sample.part) for sample in catalogue.samples]


@quick
@given(st.lists(st.lists(boxes, max_size=4), min_size=1, max_size=4))
def test_the_three_formats_read_back_alike(tmp_path_factory, scenes):
    scenes = {f"images/{number}.png": each for number, each in enumerate(scenes)}
    files = {"data.yaml": json.dumps({"names": ODD_NAMES}), "all.json": coco(scenes)}
    for number, each in enumerate(scenes.values()):
        files |= {f"labels/{number}.txt": yolo(each, ODD_NAMES), f"xml/{number}.xml": voc(each)}
    root = put(tmp_path_factory.mktemp("formats"), files | dict.fromkeys(scenes))
    for name in ("yolo", "coco", "voc", "auto"):
        catalogue = read(root, scenes=SceneOptions(annotations=name))
        assert (boxes_of(catalogue), catalogue.skipped) == (scenes, [])


@settings(quick, max_examples=120)
@given(st.sampled_from(["a.txt", "a.xml", "all.json", "data.yaml"]), st.data())
def test_damaged_annotations_give_sound_boxes_or_a_message(tmp_path_factory, name, data):
    whole = {
        "a.txt": CAT_LINE + DOG_LINE,
        "a.xml": voc([CAT, DOG]),
        "all.json": coco({"a.png": [CAT, DOG]}),
        "data.yaml": "train: a\nnames: [cat, dog]",
    }
    start = data.draw(st.integers(0, len(whole[name])))
    junk = data.draw(st.sampled_from(["", "-", "9", "e999", "nan", "[]", "null", "\0", "<", "²"]))
    text = whole[name][:start] + junk + whole[name][start + data.draw(st.integers(0, 3)) :]
    beside = {"a.txt": CAT_LINE} if name == "data.yaml" else {}
    root = put(tmp_path_factory.mktemp("damaged"), {"a.png": None, name: text, **beside})
    try:
        catalogue = read(root)
    except FedflockError:
        return
    for label, x1, y1, x2, y2, _ in catalogue.samples[0].boxes:
        assert label
        assert 0 <= x1 < x2 <= 1
        assert 0 <= y1 < y2 <= 1


@pytest.mark.parametrize(
    ("image", "label", "names"),
    [
        ("images/{part}/1.png", "labels/{part}/1.txt", "classes.txt"),
        ("{part}/images/1.png", "{part}/labels/1.txt", "classes.names"),
        ("{part}/1.png", "{part}/1.txt", "obj.names"),
        ("zip/obj_{part}_data/1.png", "zip/obj_{part}_data/1.txt", "zip/cfg/obj.names"),
        ("{part}_images/1.PNG", "{part}_labels/1.png.txt", "train_labels/classes.txt"),
        ("pics/{part}2017/1.png", "boxes/{part}2017/1.txt", "labels.txt"),
    ],
)
def test_yolo_folders(tmp_path, image, label, names):
    for part, line in {"train": CAT_LINE, "val": DOG_LINE, "test": ""}.items():
        put(tmp_path, {image.format(part=part): None, label.format(part=part): line, names: NAMES})
    catalogue = read(tmp_path)
    assert list(boxes_of(catalogue).values()) == [[], [CAT], [DOG]]
    assert places(catalogue) == [(None, None, part) for part in ("test", "train", "val")]
    assert (catalogue.task, catalogue.skipped) == ("objects", [])


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": "./images/a/1.png\n", "valid.txt": "C:\\set\\images\\b\\1.png\r\n"},
        {"data.yaml": "train: ../images/a\nval: [/home/me/images/b]\nnames: {0: cat, 1: dog}"},
        {"data.yaml": "val: held.txt\nnames:\n- cat\n- dog", "held.txt": "images/b/1.png"},
    ],
)
def test_yolo_parts_from_lists_and_yaml(tmp_path, files):
    for folder in "ab":
        put(tmp_path, {f"images/{folder}/1.png": None, f"labels/{folder}/1.txt": CAT_LINE})
    catalogue = read(put(tmp_path, files | {"classes.txt": NAMES}))
    assert places(catalogue) == [(None, None, "train"), (None, None, "val")]


@pytest.mark.parametrize(
    "line",
    [
        "\ufeff0\t0.3\t0.3\t0.4\t0.4\r\n\r\n",
        "0 0,3 0,3 0,4 0,4",
        "0,0.3,0.3,0.4,0.4",
        "0.0 3e-1 .3 0.4 0.4 0.97",
        "0 0.1 0.1 0.5 0.2 0.3 0.5",
    ],
)
def test_yolo_lines_as_tools_write_them(tmp_path, line):
    put(tmp_path, {"a.png": None, "a.txt": line, "classes.txt": "0: cat\r\n1: dog"})
    assert boxes_of(read(tmp_path)) == {"a.png": [CAT]}


def test_each_site_may_number_its_own_classes(tmp_path):
    for site, names in {"North": "cat", "south": "dog\ncat"}.items():
        files = {"images/1.png": None, "labels/1.txt": CAT_LINE, "classes.txt": names}
        put(tmp_path / site, files)
    catalogue = read(tmp_path)
    assert [(s.site, s.label) for s in catalogue.samples] == [("north", "cat"), ("south", "dog")]
    assert read(tmp_path / "south").labels == ["dog"]


def test_sites_may_differ_in_format(tmp_path):
    files = {"north/1.xml": voc([CAT]), "south/1.txt": DOG_LINE, "south/classes.txt": NAMES}
    catalogue = read(put(tmp_path, files | dict.fromkeys(["north/1.png", "south/1.png"])))
    assert (list(boxes_of(catalogue).values()), catalogue.skipped) == ([[CAT], [DOG]], [])


def test_only_what_the_yaml_file_names_is_read(tmp_path):
    for folder in ("train", "val", "test", "runs/predict"):
        put(tmp_path, {f"{folder}/images/1.png": None, f"{folder}/labels/1.txt": CAT_LINE})
    put(tmp_path, {"data.yaml": "train: ../train/images\nval: val\nnames: [cat]"})
    catalogue = read(tmp_path)
    assert [sample.part for sample in catalogue.samples] == ["test", "train", "val"]
    assert list(dict(catalogue.skipped)) == ["runs/predict/images/1.png"]
    with pytest.raises(FedflockError, match="holds only the images"):
        read(tmp_path / "train/images")


def test_images_that_share_a_label_file_are_left_out(tmp_path):
    files = dict.fromkeys(["a.png", "b.png", "b.jpg"]) | dict.fromkeys(["a.txt", "b.txt"], CAT_LINE)
    assert list(boxes_of(read(put(tmp_path, files)))) == ["a.png"]


def test_faults_are_counted_and_named(tmp_path):
    lines = CAT_LINE * 3 + "0 0.5 0.5 0 0.2\n0 1.5 0.5 0.2 0.2\n1 1 0.5 0.5 0.5\n"
    files = {"labels/a.txt": lines, "labels/c.txt": "0 0.5 0.5", "labels/lost.txt": CAT_LINE}
    images = dict.fromkeys(["images/a.png", "images/b.png", "images/c.png", "cover.png"])
    catalogue = read(put(tmp_path, files | images | {"classes.txt": NAMES, "README.txt": "Hi"}))
    assert boxes_of(catalogue) == {
        "images/a.png": [CAT, CAT, CAT, ("dog", 30, 5, 40, 15)],
        "images/b.png": [],
    }
    skipped = dict(catalogue.skipped)
    assert skipped.pop("labels/a.txt line 4") == "an empty box"
    assert skipped.pop("labels/a.txt line 5") == "a box outside the image"
    assert set(skipped) == {"labels/lost.txt", "labels/c.txt", "cover.png"}
    assert "1 (images/b.png)" in catalogue.notes[0]
    assert "clipped to their image: 1 (labels/a.txt line 6)" in catalogue.notes[-1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "0 12 6 16 8\n" * 5}, "check their units"),
        ({"a.txt": "0 .6 .6 .9 .9\n" * 30}, "check their units"),
        ({"a.json": '{"shapes": []}'}, "a.json is in no format that is read"),
        ({"a.txt": "2 .5 .5 .1 .1", "classes.txt": NAMES}, "class 2, which classes.txt does not"),
        ({"a.txt": CAT_LINE, "classes.txt": NAMES, "obj.names": "dog\ncat"}, "differently"),
        ({"a.txt": CAT_LINE, "data.yaml": "names: [cat"}, "not valid YAML"),
        ({"a.txt": CAT_LINE.encode("utf-16")}, "not UTF-8"),
        ({"a.xml": voc([CAT])[:-4]}, "not valid XML"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY x "y">]>' + voc([CAT])}, "XML entities"),
        ({"x.json": coco({"a.png": [CAT]})[:-2]}, "not valid JSON"),
        ({"x.json": coco({"a.png": [CAT]}, image_id=None)}, "annotations/0/image_id"),
        ({"x.json": coco({"a.png": [CAT]}), "y.json": coco({"a.png": [DOG]})}, "different boxes"),
        (
            {"a.txt": CAT_LINE, "classes.txt": NAMES, "a.xml": voc([DOG])},
            "Pascal VOC boxes or as YOLO boxes, which differ on a.png.*data.annotations=yolo",
        ),
        ({"a.xml": voc([CAT]), "masks/a.png": np.zeros((20, 40), np.uint8)}, "boxes or as masks"),
        ({"a.xml": voc([CAT]), "list.csv": "path,label\na.png,x"}, "or as the manifest list.csv"),
    ],
)
def test_refusals_name_the_cause(tmp_path, files, message):
    with pytest.raises(FedflockError, match=message):
        read(put(tmp_path, {"a.png": None} | files))


def test_boxes_in_class_folders_need_a_choice(tmp_path):
    files = {"cat/1.xml": voc([CAT]), "dog/2.xml": voc([DOG]), "cat/1.png": None, "dog/2.png": None}
    with pytest.raises(FedflockError, match="or as class folders"):
        read(put(tmp_path, files))
    assert read(tmp_path, layout="{label}/*").task == "images"
    assert read(tmp_path, scenes=SceneOptions(annotations="none")).task == "images"
    assert read(tmp_path, scenes=SceneOptions(annotations="voc")).task == "objects"


def test_captions_and_face_mask_classes_are_not_annotations(tmp_path):
    files = dict.fromkeys(["mask/1.png", "no_mask/1.png"]) | {"no_mask/1.txt": "2 people talk"}
    assert read(put(tmp_path, files)).labels == ["mask", "no_mask"]


def test_voc_as_published(tmp_path):
    hand = "<part><name>hand</name><bndbox><xmin>1</xmin></bndbox></part><difficult>1</difficult>"
    for name in "abc":
        put(
            tmp_path,
            {f"VOC/JPEGImages/{name}.jpg": None, f"VOC/Annotations/{name}.xml": voc([CAT])},
        )
    lists = {"Main/trainval": "a\nb", "Main/val": "b", "Main/test": "c", "Main/cat_test": "a -1"}
    lists["Layout/test"] = "a"
    put(tmp_path, {f"VOC/ImageSets/{name}.txt": text for name, text in lists.items()})
    put(tmp_path, {"VOC/Annotations/c.xml": voc([DOG, ("cat", 6, 6, 7, 7)], extra=hand)})
    catalogue = read(tmp_path)
    assert [sample.part for sample in catalogue.samples] == ["train", "val", "test"]
    assert [box.ignored for sample in catalogue.samples for box in sample.boxes] == [0, 0, 1]
    assert list(boxes_of(catalogue).values()) == [[CAT], [CAT], [DOG]]
    assert catalogue.skipped == [("VOC/Annotations/c.xml object 2", "an empty box")]


@pytest.mark.parametrize(
    ("stated", "scale"),
    [((0, 0), 1), ((20, 40), 1), ((500, 375), 1), ((80, 40), 1), ((80, 40), 2), ((16, 8), 0.4)],
)
def test_a_wrong_size_is_told_from_a_resized_image(tmp_path, stated, scale):
    drawn = ("dog", *(scale * corner for corner in DOG[1:]))
    put(tmp_path, {"a.png": None, "a.xml": voc([drawn], stated)})
    assert boxes_of(read(tmp_path)) == {"a.png": [DOG]}


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("{part}/_annotations.coco.json", "{part}/1.png"),
        ("annotations/instances_{part}2017.json", "{part}2017/1.png"),
        ("{part}.json", "images/{part}/1.png"),
    ],
)
def test_coco_files_by_part(tmp_path, annotations, images):
    for part, box in {"test": CAT, "train": DOG}.items():
        text = coco({"1.png": [box]}, iscrowd=int(part == "test"))
        put(tmp_path, {annotations.format(part=part): text, images.format(part=part): None})
    catalogue = read(tmp_path)
    assert list(boxes_of(catalogue).values()) == [[CAT], [DOG]]
    assert [(s.part, s.boxes[0].ignored) for s in catalogue.samples] == [("test", 1), ("train", 0)]
    assert list(boxes_of(read(tmp_path / annotations.format(part="test"))).values()) == [[CAT]]


def test_coco_fields_and_orphans(tmp_path):
    fields = {"a.png": {"Site": "North", "person_id": 7.0, "camera": 2}}
    fields["b.png"] = {"site": "south", "subject": "Ann", "split": "valid"}
    text = coco({"a.png": [CAT], "b.png": [], "lost.png": [DOG]}, fields=fields)
    text = text.replace('"id": 0,', '"id": 0.0,')
    put(tmp_path, dict.fromkeys(["a.png", "b.png", "c.png"]) | {"x.json": text})
    catalogue = read(tmp_path)
    assert places(catalogue) == [("north", "7", "train"), ("south", "ann", "val")]
    assert boxes_of(catalogue) == {"a.png": [CAT], "b.png": []}
    assert [name for name, _ in catalogue.skipped] == ["lost.png", "c.png"]
    assert places(read(tmp_path, scenes=SceneOptions(site_field="camera"))) == [("2", "7", None)]
    with pytest.raises(FedflockError, match="No image has a field 'ward'"):
        read(tmp_path, scenes=SceneOptions(site_field="ward"))


def test_sites_and_people_from_folders_a_template_or_a_manifest(tmp_path):
    for name in ("north/p1/ann_1", "south/p2/bob_1"):
        put(tmp_path, {f"images/{name}.png": None, f"labels/{name}.txt": CAT_LINE})
    assert places(read(tmp_path)) == [("north", "p1", None), ("south", "p2", None)]
    by_template = read(tmp_path, layout="images/*/{site}/{subject}_*")
    assert places(by_template) == [("p1", "ann", None), ("p2", "bob", None)]
    put(tmp_path, {"where.csv": "file;site;split\nann_1.png;A;test\nsouth\\p2\\bob_1.png;B;\n"})
    for data in (tmp_path, tmp_path / "where.csv"):
        assert places(read(data)) == [("a", "p1", "test"), ("b", "p2", "train")]


def test_a_label_map_renames_and_drops_boxes_but_keeps_images(tmp_path):
    scenes = {"a.png": [CAT, DOG], "b.png": [DOG]}
    put(tmp_path, dict.fromkeys(scenes) | {"x.json": coco(scenes)})
    catalogue = read(tmp_path, label_map={"CAT": "Pet", "dog": ""})
    assert boxes_of(catalogue) == {"a.png": [("pet", *CAT[1:])], "b.png": []}
    assert [sample.label for sample in read(tmp_path).samples] == ["cat", "dog"]  # The rarest.


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("as_stored", [True, False])
@pytest.mark.parametrize("kind", ["voc", "masks"])
def test_annotations_follow_exif_rotation(tmp_path, orientation, as_stored, kind):
    stored = np.zeros(SIZE[::-1], np.uint8)
    stored[2:10, 4:14] = 1
    upright = {}
    # Only an image that lies sideways shows how its tool treats orientations.
    for name, turn in {"a": orientation, "b": 6}.items():
        exif = Image.Exif()
        exif[0x0112] = turn
        Image.fromarray(stored).save(tmp_path / f"{name}.png", exif=exif)
        upright[name] = decode((tmp_path / f"{name}.png").read_bytes())[..., 0]
        seen = stored if as_stored else upright[name]
        box = ("cat", *Image.fromarray(seen).getbbox())
        put(tmp_path, {f"{name}.xml": voc([box], seen.shape[::-1]), f"{name}_mask.png": seen})
    catalogue = read(tmp_path, scenes=SceneOptions(annotations=kind))
    if kind == "masks":
        assert np.array_equal(sample_mask(catalogue.samples[0]), upright["a"])
    else:
        expected = ("cat", *Image.fromarray(upright["a"]).getbbox())
        assert boxes_of(catalogue, upright["a"].shape[::-1])["a.png"] == [expected]


def test_street_as_published(tmp_path):
    def entry(name, **devices):
        return {
            "image_id": name,
            "items": [{"class": "cat", "bbox": ["4", "2", "20", "10"]}],
            **devices,
        }

    train = [entry(f"0{n}", device_1_id=str(n), device_2_id=str(n % 2)) for n in range(3)]
    put(
        tmp_path,
        {"train_label.json": json.dumps(train), "test_label.json": json.dumps([entry("03")])},
    )
    put(tmp_path, {f"Images/0{n}.jpg": None for n in range(3)} | {"labels/00.txt": DOG_LINE})
    shutil.copy(tmp_path / "Images/01.jpg", tmp_path / "Images/03.jpg")
    catalogue = read(tmp_path)
    assert list(boxes_of(catalogue).values()) == [[CAT]] * 4
    assert [(s.site, s.part) for s in catalogue.samples][1:] == [
        ("1", "train"),
        ("0", "train"),
        ("1", "test"),
    ]
    cameras = read(tmp_path, scenes=SceneOptions(site_field="device_1_id"))
    assert places(cameras) == [(str(n), None, "train") for n in range(3)]
