"""The demo's gallery site and video, with the faults that real ones have."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageFilter, ImageOps

from gunset.core.boxes import Corners
from gunset.demonstration.drawing import SIZE, choose_things, draw_ground, draw_scene

FPS, VIDEO_SECONDS = 5, 24
_PER_PAGE, _SCENE_SECONDS = 60, 6

Boxes = list[tuple[str, Corners]]


class Truth(NamedTuple):
    """Boxes by each image's name on the site, and by frame of the video."""

    images: dict[str, Boxes]
    frames: list[Boxes]


def draw_site(folder: Path, scenes: int, seed: int = 0) -> Truth:
    rng = np.random.default_rng(seed)
    (folder / "pictures").mkdir(parents=True)
    truth = {}
    for number in range(scenes):
        pixels, boxes = draw_scene(draw_ground(rng), choose_things(rng))
        Image.fromarray(pixels).save(folder / f"pictures/scene-{number:03d}.jpg", quality=92)
        truth[f"scene-{number:03d}.jpg"] = boxes
    truth |= _plant_faults(folder / "pictures", truth)

    names = [*sorted(path.name for path in (folder / "pictures").iterdir()), "gone.jpg"]
    for page, start in enumerate(range(0, len(names), _PER_PAGE)):
        images = "".join(f'<img src="pictures/{name}" alt="">' for name in names[start : start + _PER_PAGE])
        onward = f'<a rel="next" href="page-{page + 1}.html">Next</a>' if names[start + _PER_PAGE :] else ""
        html = f"<!doctype html><title>Drawn shapes</title><h1>Drawn shapes</h1>{images}{onward}"
        (folder / (f"page-{page}.html" if page else "index.html")).write_text(html)
    return Truth(truth, _draw_video(folder / "clip.mp4", rng))


def _plant_faults(folder: Path, truth: dict[str, Boxes]) -> dict[str, Boxes]:
    """Add copies, poor images and broken files. Return the boxes of the copies."""
    names, copies = list(truth), {}
    for number, name in enumerate(names[:9]):
        image, boxes = Image.open(folder / name), truth[name]
        copy = folder / f"copy-{number}.jpg"
        if number % 3 == 0:
            copy.write_bytes((folder / name).read_bytes())
        elif number % 3 == 1:
            image.save(copy, quality=45)
        else:
            ImageOps.mirror(image).save(copy, quality=80)
            boxes = [(label, (SIZE[0] - x2, y1, SIZE[0] - x1, y2)) for label, (x1, y1, x2, y2) in boxes]
        copies[copy.name] = boxes
    image = Image.open(folder / names[-1])
    image.filter(ImageFilter.GaussianBlur(8)).save(folder / "blurred.jpg")
    image.point(lambda level: level // 10).save(folder / "dark.jpg")
    Image.new("RGB", SIZE, "grey").save(folder / "blank.jpg")
    (folder / "cut-off.jpg").write_bytes((folder / names[-1]).read_bytes()[:3000])
    (folder / "error-page.jpg").write_text("<!doctype html><h1>Not found</h1>")
    return copies


def _draw_video(path: Path, rng: np.random.Generator) -> list[Boxes]:
    truth = []
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "18"})
        stream.width, stream.height = SIZE
        for _ in range(VIDEO_SECONDS // _SCENE_SECONDS):
            ground, things = draw_ground(rng), choose_things(rng)
            for frame in range(_SCENE_SECONDS * FPS):
                moved = [
                    t._replace(centre=(t.centre[0], t.centre[1] + frame - 15), degrees=t.degrees + frame - 15)
                    for t in things
                ]
                pixels, boxes = draw_scene(ground, moved)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
                truth.append(boxes)
        container.mux(stream.encode(None))
    return truth


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *arguments: object) -> None:
        """Requests would scroll the progress bars away."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request: object, client_address: object) -> None:
        """yt-dlp hangs up once it has seen a video's first bytes, which is no fault."""


@contextmanager
def serve(folder: Path) -> Iterator[str]:
    """Serve a folder on loopback, and yield its address."""
    with _Server(("127.0.0.1", 0), partial(_QuietHandler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
