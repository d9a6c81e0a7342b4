import csv
import json
import os
import resource
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest
from live.live_examples import (
    COLOURS,
    POSES,
    RATE,
    colour_model,
    jpeg,
    labels_of,
    parsed,
    plain,
    scene,
    start_watching,
    write_video,
)
from synthetic import run_command

import fedflock
from fedflock.inference.live import video as video_module

SECRET = "hunter2"


@pytest.fixture
def model(tmp_path):
    return colour_model(tmp_path / "model.onnx", COLOURS)


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.avi", [plain("red")] * 20 + [plain("blue")] * 20)


class Camera(BaseHTTPRequestHandler):
    """Sends red frames until `go` is set; then 100 more and a blue one, or nothing if it hangs."""

    def do_GET(self):
        if "refuse" in self.path:
            return self.send_error(401)
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        while not self.server.go.wait(0.002):
            self.send(plain("red"))
        if "hang" in self.path:
            return self.server.over.wait()
        for colour in ["red"] * 100 + ["blue"]:
            self.send(plain(colour))
        return None

    def send(self, frame):
        image = jpeg(frame)
        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(image)}\r\n\r\n"
        self.wfile.write(head.encode() + image + b"\r\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def camera():
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.go, server.over = threading.Event(), threading.Event()
        server.url = f"http://admin:{SECRET}@127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # Viewers hang up in the middle of a frame.
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.go.set()
        server.over.set()
        server.shutdown()


def test_the_command_prints_a_line_a_frame_and_writes_its_files(tmp_path):
    model = colour_model(tmp_path / "poses.onnx", POSES)
    frames = [scene((90, colour)) for colour in ["red"] * 20 + ["green"] * 20] + [scene()] * 20
    video = write_video(tmp_path / "exam.avi", frames)
    out, spans = tmp_path / "marked.mp4", tmp_path / "spans.csv"
    done = run_command(
        "watch", model, "--source", video, "--smooth", 0, "--out", out, "--timeline", spans
    )
    assert done.returncode == 0
    lines = parsed(done.stdout)
    assert [(line["frame"], line["time_s"]) for line in lines] == [(n, n / RATE) for n in range(60)]
    assert lines == list(fedflock.watch(model, source=video, smooth=0))
    assert list(csv.reader(spans.read_text().splitlines())) == [
        ["start_s", "end_s", "label"],
        ["0.000", "1.000", "front"],
        ["1.000", "2.000", "left"],
        ["2.000", "3.000", "no face"],
    ]
    assert "0:01.0 to 0:03.0  left, no face" in done.stderr
    marked = cv2.VideoCapture(str(out))
    assert marked.get(cv2.CAP_PROP_FRAME_COUNT) == 60
    x1, y1, _, y2 = lines[0]["faces"][0]["box"]
    blue, green, red = marked.read()[1][(y1 + y2) // 2, x1]
    assert green > 1.2 * max(red, blue)


@pytest.mark.parametrize("option", ["out", "timeline"])
def test_no_file_is_overwritten(model, clip, option):
    before = clip.read_bytes()
    with pytest.raises(fedflock.FedflockError, match="already exists"):
        list(fedflock.watch(model, source=clip, **{option: clip}))
    assert clip.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": None}, "Say what to watch"),
        ({"source": "absent.mp4"}, "no video at 'absent.mp4'"),
        ({"source": "."}, "is a folder"),
        ({"source": "model.onnx"}, "No video could be read"),
        ({"source": 9999}, "camera 9999"),
        ({"smooth": -1}, "0 or more"),
        ({"finder": "cascad"}, "did you mean cascade"),
        ({"fusion": "votes"}, "did you mean vote"),
        ({"signals": "-"}, "No run reads --signals"),
        ({"out": "marked.txt"}, "end it in .mp4"),
    ],
)
def test_mistakes_get_a_sentence_and_leave_no_files(model, clip, monkeypatch, options, message):
    monkeypatch.chdir(clip.parent)
    options = {"source": clip, "out": "marked.mp4", "timeline": "spans.csv"} | options
    with pytest.raises(fedflock.FedflockError, match=message):
        list(fedflock.watch(model, **options))
    assert sorted(clip.parent.iterdir()) == [clip, model]


def test_a_file_that_is_cut_short_says_so(model, clip, capsys):
    content = clip.read_bytes()
    clip.write_bytes(content[: (content.index(b"movi") + len(content)) // 2])
    count = len(list(fedflock.watch(model, source=clip)))
    assert f"Only {count} of the 40 frames" in capsys.readouterr().err


def test_a_text_file_is_not_taken_for_a_video(model, tmp_path):
    (tmp_path / "readings.txt").write_text("0,hr,70\n" * 500)
    with pytest.raises(fedflock.FedflockError, match="No video could be read"):
        list(fedflock.watch(model, source=tmp_path / "readings.txt"))


def test_a_copy_that_a_full_disk_spoils_is_an_error(model, clip):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    out = clip.with_suffix(".mp4")
    done = run_command("watch", model, "--source", clip, "--out", out, preexec_fn=limit_files)
    assert done.returncode == 1
    assert "free some space" in done.stderr.splitlines()[-1]


def test_a_name_that_is_not_unicode_is_read_and_written(model, clip):
    odd = clip.rename(clip.with_name(os.fsdecode(b"caf\xe9.avi")))
    assert len(list(fedflock.watch(model, source=odd, out=odd.with_suffix(".mp4")))) == 40
    assert odd.with_suffix(".mp4").stat().st_size


def test_a_slow_reader_of_a_stream_gets_the_newest_frame(model, camera):
    lines = fedflock.watch(model, source=camera.url, smooth=0)
    first = next(lines)
    camera.go.set()
    next(thread for thread in threading.enumerate() if thread.name == "video").join()
    (last,) = lines
    assert labels_of([first, last]) == ["red", "blue"]
    assert last["frame"] > first["frame"] + 100


def test_a_stream_that_falls_silent_ends(model, camera, monkeypatch, capsys):
    lines = fedflock.watch(model, source=f"{camera.url}/hang")
    next(lines)
    monkeypatch.setattr(video_module, "PATIENCE_S", 0.1)
    camera.go.set()
    assert set(labels_of(lines)) <= {"red"}
    assert "No more frames come from the http stream" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        "--source {url}/refuse?key={secret}",
        "--source admin:{secret}@127.0.0.1/live",
        "{url}",
        "--source 0 --smooth {url}",
    ],
)
def test_a_password_is_never_printed(model, camera, arguments):
    done = run_command("watch", model, *arguments.format(url=camera.url, secret=SECRET).split())
    assert done.returncode
    assert done.stderr.splitlines()[-1].startswith("Error: ")
    assert SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize("ending", ["unplug", "interrupt", "terminate", "close the pipe"])
def test_every_ending_is_clean_and_finishes_the_video(model, camera, tmp_path, ending):
    out = tmp_path / "marked.mp4"
    with start_watching(model, "--source", camera.url, "--out", out) as process:
        assert [json.loads(process.stdout.readline())["label"] for _ in range(3)] == ["red"] * 3
        {
            "unplug": camera.go.set,
            "interrupt": lambda: process.send_signal(signal.SIGINT),
            "terminate": process.terminate,
            "close the pipe": process.stdout.close,
        }[ending]()
        said = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 0
    assert "red 100%" in said
    assert not any(word in said for word in ("Error", "Exception", SECRET))
    assert cv2.VideoCapture(str(out)).read()[0]


def test_frames_can_come_through_a_pipe(model):
    with start_watching(model, "--source", "-") as process:
        printed, _ = process.communicate(jpeg(plain("green")) * 30)
    assert process.returncode == 0
    assert set(labels_of(parsed(printed))) == {"green"}
