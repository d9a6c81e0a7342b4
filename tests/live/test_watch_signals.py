import json
import os
import threading

import numpy as np
import pytest
from live.live_examples import (
    MOODS,
    RATE,
    colour_model,
    conductance_model,
    jpeg,
    labels_of,
    parsed,
    scene,
    start_watching,
    write_video,
)

import fedflock
from fedflock.inference.live import sensing
from fedflock.inference.live.readings import readings
from fedflock.progress import Progress


def lines_of(levels, start=0):
    """Skin conductance at 4 Hz, from a level for each second."""
    return "".join(f"{start + n / 4},eda,{level}\n" for n, level in enumerate(np.repeat(levels, 4)))


@pytest.fixture
def wrist(tmp_path):
    return conductance_model(tmp_path / "wrist.onnx", MOODS)


@pytest.fixture
def face(tmp_path):
    return colour_model(tmp_path / "face.onnx", MOODS)


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "log").write_text(text)
        return list(readings(str(tmp_path / "log"), ["hr", "eda"], Progress()))

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "0,hr,70\n0.5,eda,2\n1,hr,72\n",
        "\ufefftime_s,channel,value\r\n# A remark\r\n7, HR ,70\r\n\r\n7.5,GSR,2\r\n8,pulse,72",
        "1800000000 hr 70\n1800000000.5\teda\t2e0\n1800000001 hr 72\n",
        "time_s,hr,eda\n0,70,\n0.5,,2\n1,72,\n",
    ],
)
def test_spellings_of_the_same_readings(read, text, capsys):
    assert read(text) == [(0, "hr", 70), (0.5, "eda", 2), (1, "hr", 72)]
    assert not capsys.readouterr().err


def test_a_reading_without_a_time_is_stamped_as_it_comes(read):
    first, second = read("hr,70\nhr,71\n")
    assert (first, second.value) == ((0, "hr", 70), 71)
    assert second.time_s >= 0


def test_noise_is_skipped_with_a_few_remarks(read, capsys):
    noise = ["Booting...", "1,hr,nan", "1,battery,90", "1,2,3", "1.5,hr,60", "x" * 999 + " 3,hr,1"]
    text = "\n".join(["0,hr,70", "2,hr,71", *noise * 9, "3,hr,72"])
    assert [reading.value for reading in read(text)] == [70, 71, 72]
    assert len(capsys.readouterr().err.splitlines()) == 5


@pytest.mark.parametrize("restart", [0, 1_800_000_000])
def test_time_carries_on_when_the_clock_jumps(read, restart):
    text = f"100,hr,70\n110,hr,70\n{restart},hr,70\n{restart + 1},eda,2\n"
    assert [reading.time_s for reading in read(text)] == [0, 10, 10, 11]


def test_signals_alone_give_a_line_a_second_and_say_when_there_are_none(wrist, tmp_path):
    (tmp_path / "log").write_text(lines_of([1] * 20 + [9] * 20) + lines_of([5] * 31, start=70))
    lines = list(fedflock.watch(wrist, source=tmp_path / "log"))
    assert [line["time_s"] for line in lines] == list(range(1, 101))
    assert labels_of(lines[second - 1] for second in (15, 39, 100)) == ["angry", "sad", "happy"]
    assert lines[59] == {"time_s": 60, "status": "no signal", "label": None, "confidence": None}


def test_a_recording_and_a_pipe_give_the_same_lines(wrist, tmp_path):
    levels = [1] * 20 + [9] * 20
    (tmp_path / "e4").mkdir()
    (tmp_path / "e4/EDA.csv").write_text("\n".join(map(str, [1.8e9, 4, *np.repeat(levels, 4)])))
    with start_watching(wrist, "--signals", "-") as process:
        printed, _ = process.communicate(lines_of(levels).encode())
    assert process.returncode == 0
    assert parsed(printed) == list(fedflock.watch(wrist, source=tmp_path / "e4"))
    assert len(parsed(printed)) == 39


def test_a_sensor_that_falls_silent_is_reported_while_its_pipe_is_open(
    wrist, tmp_path, monkeypatch
):
    monkeypatch.setattr(sensing, "SILENCE_S", 0.01)
    os.mkfifo(tmp_path / "pipe")
    lines = fedflock.watch(wrist, signals=tmp_path / "pipe")
    assert next(lines)["status"] == "no signal"
    with (tmp_path / "pipe").open("w") as pipe:
        print(lines_of([5] * 300), file=pipe, flush=True)
        assert next(line for line in lines if line["label"])["label"] == "happy"
        assert next(line for line in lines if not line["label"])["status"] == "no signal"
    lines.close()


@pytest.mark.parametrize("fusion", ["confidence", "vote"])
def test_fusion_carries_on_without_the_face_or_the_sensor(face, wrist, tmp_path, fusion):
    shown, empty = scene((90, "red")), scene()
    video = write_video(tmp_path / "v.avi", [shown] * 10 + [empty] * 40 + [shown] * 10)
    (tmp_path / "log").write_text(lines_of([9] * 20))
    options = {"source": video, "signals": tmp_path / "log", "fusion": fusion}
    lines = list(fedflock.watch(wrist, face, offset=29, **options))
    moments = [lines[number] for number in (5, 15, 2 * RATE + 5, 59)]
    assert labels_of(moments) == ["angry", None, None, "angry"]
    assert labels_of(line["signals"] for line in moments) == ["sad", "sad", None, None]
    assert labels_of(line["fused"] for line in moments) == ["sad", "sad", None, "angry"]
    assert moments[2]["fused"]["status"] == "no face or signal"


def test_runs_with_other_labels_are_reported_side_by_side(face, tmp_path, capsys):
    wrist = conductance_model(tmp_path / "wrist.onnx", ["calm", "keen", "tense"])
    video = write_video(tmp_path / "v.avi", [scene((90, "red"))] * 3)
    (tmp_path / "log").write_text(lines_of([9] * 20))
    options = {"signals": tmp_path / "log", "offset": 15, "out": tmp_path / "marked.avi"}
    for line in fedflock.watch(face, wrist, source=video, **options):
        assert (line["label"], line["signals"]["label"]) == ("angry", "tense")
        assert "fused" not in line
    assert capsys.readouterr().err.count("none is fused") == 1


def test_a_live_video_does_not_wait_for_live_signals(face, wrist, tmp_path):
    os.mkfifo(tmp_path / "camera")
    image, is_over = jpeg(scene((90, "blue"))), threading.Event()

    def film():
        with (tmp_path / "camera").open("wb") as camera:
            while not is_over.wait(0.002):
                camera.write(image)

    threading.Thread(target=film, daemon=True).start()
    with start_watching(face, wrist, "--source", tmp_path / "camera", "--signals", "-") as process:
        lines = map(json.loads, process.stdout)
        first = next(lines)
        process.stdin.write(lines_of([1] * 20, start=5000).encode())
        process.stdin.flush()
        later = next(line for line in lines if line["signals"]["label"])
        is_over.set()
        process.stdout.read()  # The signals' pipe is still open when the video ends.
        assert process.wait() == 0
    assert (first["signals"]["status"], first["fused"]["label"]) == ("no signal", "sad")
    assert later["signals"]["label"] == "angry"


def test_mistakes_get_a_sentence(face, wrist, tmp_path):
    (tmp_path / "log").write_text("0,hr,70\n")
    for runs, options, message in [
        ([face, face], {"source": 0}, "one on images and one on images"),
        ([face, wrist], {"source": 0}, "needs --signals"),
        ([face, wrist], {"source": "-", "signals": "-"}, "a source each"),
        ([wrist], {"source": 0, "signals": "-"}, "only one of"),
        ([wrist], {"signals": "-", "out": "marked.mp4"}, "no video to annotate"),
        ([wrist], {"signals": tmp_path / "absent"}, "no signals at"),
        ([wrist], {"signals": tmp_path / "log"}, "No reading of eda"),
    ]:
        with pytest.raises(fedflock.FedflockError, match=message):
            list(fedflock.watch(*runs, **options))
