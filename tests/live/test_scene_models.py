"""`predict`, `evaluate` and `watch` with a detector or a segmenter."""

import csv
import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from live.live_examples import COLOURS, colour_model, conductance_model, write_video
from live.scene_examples import (
    FAINT,
    SURE,
    board,
    save,
    tile_detector,
    tile_segmenter,
    write_boards,
)
from PIL import ExifTags, Image
from synthetic import run_command

import fedflock
from fedflock import FedflockError
from fedflock.inference.drawing import draw_mask, label_colour
from fedflock.inference.live.timeline import ObjectTimeline

TWO_TILES = (0, 1, "red", SURE), (1, 3, "blue", FAINT)


@pytest.fixture
def detector(tmp_path):
    return tile_detector(tmp_path / "detector.onnx")


@pytest.fixture
def segmenter(tmp_path):
    return tile_segmenter(tmp_path / "segmenter.onnx", values=(7, 30, 0, 200))


@pytest.fixture
def sideways_photo(tmp_path):
    """4400 by 2200 when upright, so that it is decoded at a reduced scale."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return save(tmp_path / "photo.jpg", np.rot90(board(*TWO_TILES, side=1100)), exif=exif)


def test_a_loaded_detector_keeps_to_its_working_threshold(detector):
    model, image = fedflock.load(detector), board(*TWO_TILES, side=10)
    assert model(image) == [("red", pytest.approx(0.982, abs=0.03), 10, 0, 20, 10)]
    assert [found.label for found in model(image, min_confidence=0.1)] == ["red", "blue"]
    with pytest.raises(FedflockError, match="RGB array"):
        model(image[..., 0])


def test_boxes_are_in_pixels_of_the_upright_full_size_image(detector, sideways_photo):
    red, blue = fedflock.predict(detector, sideways_photo)
    assert (red.label, *red[3:]) == ("red", 1100, 0, 2200, 1100)
    assert (blue.label, *blue[3:]) == ("blue", 3300, 1100, 4400, 2200)
    assert fedflock.predict(detector, sideways_photo, min_confidence=0.5) == [red]


def test_the_command_writes_a_row_for_each_box_and_always_a_header(detector, tmp_path):
    save(tmp_path / "=1+1.png", board(*TWO_TILES))
    done = run_command("predict", detector, "=1+1.png", cwd=tmp_path)
    assert done.stdout.splitlines() == [
        "path,label,confidence,x1,y1,x2,y2",
        "./=1+1.png,red,0.9820,16.00,0.00,32.00,16.00",
        "./=1+1.png,blue,0.3775,48.00,16.00,64.00,32.00",
    ]
    assert "--min-confidence 0.5" in done.stderr
    done = run_command("predict", detector, "=1+1.png", "--min-confidence", "1", cwd=tmp_path)
    assert done.stdout == "path,label,confidence,x1,y1,x2,y2\n"


def test_a_mask_has_the_images_size_and_the_users_values(segmenter, sideways_photo, tmp_path):
    done = run_command("predict", segmenter, sideways_photo, cwd=tmp_path)
    header, (_, written) = csv.reader(done.stdout.splitlines())
    assert (header, written) == (["path", "mask"], "predicted-masks/photo.png")
    mask = np.array(Image.open(tmp_path / written))
    assert mask.shape == (2200, 4400)
    assert mask[550::1100, 550::1100].tolist() == [[7, 30, 7, 7], [7, 7, 7, 200]]


def test_large_values_get_sixteen_bits(tmp_path):
    model = tile_segmenter(tmp_path / "model.onnx", values=(0, 1000, 2, 3))
    image = save(tmp_path / "a.png", board(TWO_TILES[0]))
    ((_, written),) = fedflock.predict(model, image, out=tmp_path / "out")
    assert np.unique(Image.open(written)).tolist() == [0, 1000]


def test_masks_stay_inside_their_folder_and_never_share_a_name(segmenter, tmp_path, monkeypatch):
    names = ["../x.png", "a/x.png", "b/x.jpg", "b/X.png", "b/x.png/y.png"]
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for name in names:
        save(Path(name), board())
    written = [row.mask for row in fedflock.predict(segmenter, names, out="out")]
    inside = ["x.png", "here/a/x.png", "here/b/x-2.png", "here/b/X-3.png", "here/b/x.png/y.png"]
    assert written == [f"out/{name}" for name in inside]
    assert all(Path(name).is_file() for name in written)


def test_no_file_is_replaced_by_a_mask(segmenter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = write_boards(tmp_path / "data", "masks")
    before = (data / "masks" / "0.png").read_bytes()
    with pytest.raises(FedflockError, match="already exists"):
        fedflock.predict(segmenter, data / "images", out=data / "masks")
    assert (data / "masks" / "0.png").read_bytes() == before
    first, second = (fedflock.predict(segmenter, "data/masks/../images")[0].mask for _ in range(2))
    assert (first, second) == ("predicted-masks/0.png", "predicted-masks-2/0.png")


def test_options_of_another_task_are_refused(detector, segmenter, tmp_path):
    image = save(tmp_path / "a.png", board())
    wrist = conductance_model(tmp_path / "wrist.onnx", COLOURS)
    mistakes = {
        "give 0 to 1": lambda: fedflock.predict(detector, image, min_confidence=50),
        "for a detector's": lambda: fedflock.predict(segmenter, image, min_confidence=0.5),
        "for a segmenter's": lambda: fedflock.predict(detector, image, out=tmp_path / "out"),
        "is a file": lambda: fedflock.predict(segmenter, image, out=image),
        "use watch": lambda: fedflock.predict(detector, write_video(tmp_path / "a.avi", [board()])),
        "whole scenes": lambda: fedflock.watch(detector, source=image, faces=True),
        "not fused": lambda: fedflock.watch(detector, wrist, source=image, signals=image),
        "Give one run": lambda: fedflock.evaluate([detector, detector], tmp_path),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(FedflockError, match=message):
            mistake()


def test_evaluate_scores_boxes(detector, tmp_path):
    scores = fedflock.evaluate(detector, data := write_boards(tmp_path / "data", "objects", 11))
    assert [each.ap50_95 for each in scores.classes] == [1, 1, 0]
    assert (scores.samples, scores.objects, scores.precision) == (11, 33, 1)
    assert scores.map50 == scores.recall == pytest.approx(2 / 3)
    assert fedflock.evaluate(detector, data, set={"data.label_map.blue": ""}).map50 == 1
    with pytest.raises(FedflockError, match="but not navy"):
        fedflock.evaluate(detector, data, set={"data.label_map.blue": "navy"})
    with pytest.raises(FedflockError, match="is read as"):
        fedflock.evaluate(colour_model(tmp_path / "labels.onnx", COLOURS), data)
    (data / "classes.txt").unlink()
    with pytest.raises(FedflockError, match="have only numbers"):
        fedflock.evaluate(detector, data)


def test_evaluate_scores_masks_by_name_whatever_their_values(segmenter, tmp_path):
    data = write_boards(tmp_path / "data", "masks")
    (data / "images" / "3.png").write_bytes((data / "images" / "3.png").read_bytes()[:60])
    scores = fedflock.evaluate(segmenter, data)
    assert [each.iou for each in scores.classes] == pytest.approx([5 / 6, 1, 1, 0])
    assert (scores.samples, scores.accuracy) == (3, 7 / 8)


def test_watch_gives_the_boxes_above_the_threshold(detector, tmp_path):
    frames = [board(*TWO_TILES, side=64)] * 12 + [board(side=64)] * 12
    clip, marked, spans = (tmp_path / name for name in ("clip.avi", "marked.avi", "spans.csv"))
    lines = list(fedflock.watch(detector, source=write_video(clip, frames), out=marked))
    (red,) = lines[0]["objects"]
    assert (red["box"], red["label"], lines[0]["label"]) == ([64, 0, 128, 64], "red", "red")
    assert (lines[-1]["status"], lines[-1]["objects"]) == ("no object", [])
    first = cv2.VideoCapture(str(marked)).read()[1]
    assert first[64, 80:110, 1].mean() > 100 > first[64, 200:240, 1].mean()
    list(fedflock.watch(detector, source=clip, min_confidence=0.1, timeline=spans))
    assert spans.read_text().splitlines()[1:] == ["0.000,0.600,blue", "0.000,0.600,red"]


def test_each_label_has_its_own_spans_which_bridge_short_gaps():
    timeline = ObjectTimeline(file := io.StringIO())
    for frame, labels in enumerate(["ab", "b", "ab", "", "", "c", "a", ""]):
        timeline.add(frame / 4, labels)
    timeline.close()
    spans = ["0.000,0.750,a", "0.000,0.750,b", "1.250,1.500,c", "1.500,1.750,a"]
    assert file.getvalue().splitlines()[1:] == spans
    assert timeline.summary() == ["In sight during 0:02.0: a 50%, b 38%, c 12%."]


def test_watch_gives_each_labels_share_of_the_frame(segmenter, tmp_path):
    clip = write_video(tmp_path / "clip.avi", [board(TWO_TILES[0], side=64)])
    (line,) = fedflock.watch(segmenter, source=clip, out=tmp_path / "marked.avi")
    assert line["shares"] == {"dark": 0.875, "red": 0.125, "green": 0, "blue": 0}
    assert (line["label"], line["confidence"]) == ("dark", 0.875)


def test_void_is_left_untinted():
    image = np.full((100, 200, 3), 100, np.uint8)
    picture = draw_mask(image, np.array([[-1, 1]], np.int16), COLOURS)
    assert picture[-1, 0].tolist() == [100] * 3
    assert picture[-1, -1] == pytest.approx((np.array(label_colour(1)) + 100) / 2, abs=1)
