import itertools

import pytest
from live.live_examples import (
    COLOURS,
    FACE,
    MOODS,
    POSES,
    RATE,
    colour_model,
    labels_of,
    plain,
    scene,
    write_video,
)

import fedflock
from fedflock.features.faces import Box, face_finder
from fedflock.features.preprocessing import Preprocessing
from fedflock.inference.live.framing import is_about_faces
from fedflock.inference.live.tracking import FaceTracker


@pytest.fixture
def watch(tmp_path):
    def lines(frames, labels=MOODS, crop="whole", **options):
        model = colour_model(tmp_path / "model.onnx", labels, crop)
        video = write_video(tmp_path / "video.avi", frames)
        return list(fedflock.watch(model, source=video, quiet=True, **options))

    return lines


@pytest.mark.parametrize(
    ("labels", "crop", "expected"),
    [
        (MOODS, "whole", True),
        (["bored", "neutral"], "portrait", True),
        (["away", "centre"], "whole", True),
        (["drowsy", "alert"], "face", True),
        (["left", "right", "up"], "whole", False),
        (list("0123456789"), "whole", False),
        (["cat", "dog"], "portrait", False),
    ],
)
def test_labels_and_crop_tell_whether_a_model_is_for_faces(labels, crop, expected):
    assert is_about_faces(labels, Preprocessing(crop=crop, size=16)) is expected


@pytest.mark.parametrize("crop", ["whole", "face", "portrait"])
def test_each_face_has_its_own_number_box_and_label(watch, crop):
    frames = [scene((5 + step, "blue", 110), (180 - step, "green")) for step in range(20)]
    for step, line in enumerate(watch(frames, crop=crop)):
        assert [(face["id"], face["label"]) for face in line["faces"]] == [(1, "happy"), (2, "sad")]
        assert line["label"] == "happy"
        x1, _, x2, _ = line["faces"][0]["box"]
        assert (x1 + x2) / 2 == pytest.approx(180 - step + FACE / 2, abs=6)


def test_no_face_is_said_from_the_frame_on_which_it_leaves(watch):
    face, empty = scene((90, "red")), scene()
    lines = watch([empty] * 3 + [face] * 20 + [empty] * 5 + [face] * 12)
    missing = {"status": "no face", "label": None, "confidence": None, "faces": []}
    for number in (0, 1, 2, 23, 24, 25, 26, 27):
        assert lines[number] == {"time_s": number / RATE, "frame": number, **missing}
    assert set(labels_of(lines[8:23] + lines[36:])) == {"angry"}
    assert {face["id"] for line in lines for face in line["faces"]} == {1}


def test_a_head_that_the_finder_misses_is_held_and_still_judged(watch):
    turning = [scene((90, "red", FACE, degrees)) for degrees in range(0, 60, 4)]
    turned = scene((90, "green", FACE, 60))
    assert not face_finder("cascade")(turned, everyone=True)
    lines = watch([turning[0]] * 12 + turning + [turned] * 25, POSES)
    assert [(f["id"], f["label"], f["held"]) for f in lines[-1]["faces"]] == [(1, "left", True)]


@pytest.mark.parametrize(("finds", "seconds"), [(1, 0), (2, 2), (8, 5)])
def test_holding_is_earned_and_has_a_limit(finds, seconds):
    answers = itertools.chain([[Box(120, 45, 70, 70)]] * finds, itertools.repeat([]))
    track = FaceTracker(lambda image, everyone: next(answers), hold_s=5)
    image = scene((90, "red"))
    seen = [half / 2 for half in range(30) if track(image, half / 2)]
    last_found = (finds - 1) / 2
    assert seen[-1] == last_found + max(seconds - 0.5, 0)


def test_other_models_see_whole_frames_as_predict_does(watch):
    lines = watch([plain(colour) for colour in COLOURS * 2], COLOURS, smooth=0)
    assert labels_of(lines) == COLOURS * 2
    assert all(line["status"] == "ok" and not line["faces"] for line in lines)


def test_the_user_can_overrule_what_the_labels_suggest(watch):
    assert labels_of(watch([plain("blue")], MOODS, faces=False)) == ["sad"]
    assert labels_of(watch([plain("blue")], COLOURS, faces=True)) == [None]
    assert labels_of(watch([plain("blue")], MOODS, "face", faces=False)) == [None]


def test_smoothing_passes_over_a_flicker_but_follows_a_change(watch):
    frames = [plain(colour) for colour in ["red"] * 5 + ["blue"] + ["red"] * 9 + ["green"] * 10]
    labels = labels_of(watch(frames, COLOURS))
    assert labels[:15] == ["red"] * 15
    assert labels[19:] == ["green"] * 6


@pytest.mark.parametrize(("thorough", "calls"), [(False, 4), (True, 12)])
def test_the_model_rests_on_still_frames_unless_thorough(tmp_path, monkeypatch, thorough, calls):
    model = fedflock.load(colour_model(tmp_path / "model.onnx", COLOURS))
    judge, judged = model.probabilities, []
    monkeypatch.setattr(model, "probabilities", lambda pixels: judged.append(1) or judge(pixels))
    video = write_video(tmp_path / "video.avi", [plain("red")] * 12)
    assert labels_of(fedflock.watch(model, source=video, thorough=thorough)) == ["red"] * 12
    assert len(judged) == calls
