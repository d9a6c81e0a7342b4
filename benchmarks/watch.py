"""Time `fedflock watch` on one core, and follow its memory. For Linux.

    python benchmarks/watch.py RUN CLIP [--minutes 60] [options for watch]

The clip is cropped and scaled to 640x480, and played forwards and backwards at 30 frames a second
to the length asked for. Speed is frames for each second of the process's own processor time,
start-up, decoding and printing included, so that other work on the machine matters little.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2

WIDTH, HEIGHT, RATE = 640, 480, 30
MEMORY_READINGS = 6


def fitted(frame: cv2.typing.MatLike) -> cv2.typing.MatLike:
    scale = max(WIDTH / frame.shape[1], HEIGHT / frame.shape[0])
    frame = cv2.resize(frame, None, fx=scale, fy=scale)
    top, left = (frame.shape[0] - HEIGHT) // 2, (frame.shape[1] - WIDTH) // 2
    return frame[top : top + HEIGHT, left : left + WIDTH]


def write_loop(clip: Path, path: Path, count: int) -> None:
    capture, frames = cv2.VideoCapture(str(clip)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(fitted(frame))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), RATE, (WIDTH, HEIGHT))
    for frame in itertools.islice(itertools.cycle(frames + frames[::-1]), count):
        writer.write(frame)
    writer.release()


def megabytes(process: int, field: str) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return round(int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6)


def measure(run: Path, video: Path, count: int, options: list[str]) -> dict[str, object]:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # The command inherits this.
    command = [sys.executable, "-m", "fedflock", "watch", run, *options, "--source", video]
    memory, peak, faces, frames = [], 0, 0, 0
    with subprocess.Popen([*command, "--quiet"], stdout=subprocess.PIPE) as process:
        for frames, line in enumerate(process.stdout or (), 1):
            faces += len(json.loads(line)["faces"])
            # A second early, so that the process is still there to ask.
            if (frames + RATE) % (count // MEMORY_READINGS) == 0:
                memory.append(megabytes(process.pid, "VmRSS"))
                peak = megabytes(process.pid, "VmHWM")
    if process.returncode:
        sys.exit(process.returncode)
    times = os.times()
    return {
        "frames": frames,
        "faces_a_frame": round(faces / frames, 2),
        "frames_a_second": round(frames / (times.children_user + times.children_system)),
        "peak_megabytes": peak,
        "megabytes_along_the_way": memory,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("run", type=Path)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--minutes", type=int, default=1)
    arguments, options = parser.parse_known_args()
    count = 60 * RATE * arguments.minutes
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder) / "loop.mp4"
        write_loop(arguments.clip, video, count)
        print(json.dumps(measure(arguments.run, video, count, options)))


if __name__ == "__main__":
    main()
