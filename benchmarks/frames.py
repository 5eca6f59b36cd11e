"""Time `gunset.frames` beside an OpenCV loop and ffmpeg's `select`, at a frame every 2 s.

    python benchmarks/frames.py [VIDEO]

Without a video it makes two minutes of 720p H.264, with x264's default settings. It needs the ffmpeg program.
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from gunset.jobs.frames import frames

ROUNDS = 3
FFMPEG = ["ffmpeg", "-v", "error"]


def make_video(path: Path) -> Path:
    scene = "testsrc2=size=1280x720:rate=30:duration=120"
    subprocess.run([*FFMPEG, "-f", "lavfi", "-i", scene, "-c:v", "libx264", "-pix_fmt", "yuv420p", path], check=True)
    return path


def step_of(video: Path) -> int:
    return 2 * math.ceil(cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FPS))


def opencv_loop(video: Path, out: Path) -> None:
    capture, step, number = cv2.VideoCapture(str(video)), step_of(video), 0
    while (frame := capture.read()[1]) is not None:
        if number % step == 0:
            cv2.imwrite(str(out / f"{number}.jpg"), frame)
        number += 1


def ffmpeg_select(video: Path, out: Path) -> None:
    select = ["-vf", f"select='not(mod(n,{step_of(video)}))'", "-vsync", "vfr", "-q:v", "2"]
    subprocess.run([*FFMPEG, "-i", video, "-an", *select, out / "%d.jpg"], check=True)


def command(video: Path, out: Path, *options: str) -> None:
    program = Path(sys.executable).with_name("gunset")
    subprocess.run([program, "frames", video, out, *options], check=True, capture_output=True)


WAYS = {
    "OpenCV loop": opencv_loop,
    "ffmpeg select": ffmpeg_select,
    "gunset.frames": frames,
    "gunset.frames, keyframes": lambda video, out: frames(video, out, keyframes=True),
    "gunset frames (with start-up)": command,
    "gunset frames --keyframes (with start-up)": lambda video, out: command(video, out, "--keyframes"),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        video = Path(sys.argv[1]) if sys.argv[1:] else make_video(Path(scratch, "video.mp4"))
        runs: dict[str, list[tuple[float, float, int]]] = {name: [] for name in WAYS}
        for _ in range(ROUNDS):
            for name, way in WAYS.items():
                out = Path(tempfile.mkdtemp(dir=scratch))
                cpu_s, wall_s = sum(os.times()[:4]), time.perf_counter()
                way(video, out)
                cpu_s, wall_s = sum(os.times()[:4]) - cpu_s, time.perf_counter() - wall_s
                runs[name].append((cpu_s, wall_s, len(list(out.glob("*.jpg")))))
    medians = {name: [statistics.median(column) for column in zip(*runs[name], strict=True)] for name in WAYS}
    loop_s, select_s = medians["OpenCV loop"][0], medians["ffmpeg select"][0]
    print(f"{f'Median of {ROUNDS}':44}frames   CPU s  wall s  x loop  x select (CPU)")
    for name, (cpu_s, wall_s, count) in medians.items():
        print(f"{name:44}{count:6}{cpu_s:8.2f}{wall_s:8.2f}{loop_s / cpu_s:8.1f}{select_s / cpu_s:10.1f}")


if __name__ == "__main__":
    main()
