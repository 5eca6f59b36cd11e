"""The child process that runs a detector over every frame of videos, and writes their drawn copies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
from PIL import Image

from gunset.baselines.inference.detection import in_threads, open_detector
from gunset.core.detector import Detector
from gunset.crawlers.outcome import Failure
from gunset.crawlers.video.decoding import Video
from gunset.report.thumbnails import draw_boxes

_MOST_FRAMES_AT_ONCE = 4  # They wait in memory at their full size.
_TICK_S = Fraction(1, 90_000)
Send = Callable[[Any], None]


def detect_in_child(task: tuple[Path, str | None, float, list[tuple[str, Path, Path | None]]], send: Send) -> None:
    """Send a video's name with each frame's rows of `boxes.csv`, and with anything that is wrong with it."""
    weights, device, min_score, videos = task
    detector = open_detector(weights, device)
    for file, path, target in videos:
        try:
            video = Video(path)
            for rows in _detect(detector, video, min_score, target):
                send((file, rows))
            problem = "; ".join(video.faults.values())
        except Failure as failure:
            problem = str(failure)
        if problem:
            send((file, f"was not read in full: {problem}"))


def _detect(detector: Detector, video: Video, min_score: float, target: Path | None) -> Iterator[list[Any]]:
    def work(frames: list[Any]) -> list[Any]:
        found = [rows[rows[:, 4] >= min_score] for rows in detector.detect([pixels for _, pixels in frames])]
        return [
            (stamp, rows, target and draw_boxes(pixels, rows, detector.classes))
            for (stamp, pixels), rows in zip(frames, found, strict=True)
        ]

    frames, count = video.every_frame(), min(detector.batch, _MOST_FRAMES_AT_ONCE)
    with _recording(target, video.rate) if target else nullcontext() as record:
        for stamp, rows, image in in_threads(work, iter(lambda: list(islice(frames, count)), [])):
            if record:
                record(image, stamp.time)
            yield [(stamp.number, stamp.time, detector.classes[int(row[5])], *row[:5]) for row in rows.tolist()]


@contextmanager
def _recording(target: Path, rate: float) -> Iterator[Callable[[Image.Image, float], None]]:
    """Yield a function that adds an image at its time, so that a varying frame rate is kept."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{target}", "w", format="mp4") as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), {"preset": "veryfast"})
        stream.codec_context.time_base, last = _TICK_S, -1

        def record(image: Image.Image, time_s: float) -> None:
            nonlocal last
            if last < 0:  # H.264 wants even sides.
                stream.width, stream.height = (side + side % 2 for side in image.size)
            frame = av.VideoFrame.from_image(image)
            frame.pts = last = max(last + 1, round(time_s / _TICK_S))
            frame.time_base = _TICK_S
            container.mux(stream.encode(frame))

        yield record
        if last >= 0:
            container.mux(stream.encode())
