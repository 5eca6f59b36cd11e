"""What commands.py works on: a labelled dataset, a gallery of its images on loopback, and a video."""

from contextlib import contextmanager

import av
import cv2
import numpy as np
from collages import make_pictures

from gunset.demonstration.site import serve

_FIRST, _OF_A_SEED = 1_000_000, 100_000  # Beyond the images that scale.py uses.
_PER_PAGE, _FPS, _SHOT_S = 50, 30, 8


@contextmanager
def inputs(photographs, root, size, seed):
    """Fill `root`, and yield the gallery's address and the first image's number."""
    data, first = root / "data", _FIRST + seed * _OF_A_SEED
    make_pictures(photographs, data, range(first, first + size), copies_from=first)
    (data / "data.yaml").write_text("train: images\nval: images\nnames: [pistol, rifle]\n")
    names = sorted(f"images/{path.name}" for path in (data / "images").iterdir())
    _write_video(root / "video.mp4", [data / name for name in names], seconds=max(16, size // 20))
    pages = range(0, size, _PER_PAGE)
    (root / "index.html").write_text("".join(f'<a href="{page}.html">{page}</a>' for page in pages))
    for page in pages:
        (root / f"{page}.html").write_text("".join(f'<img src="data/{n}">' for n in names[page : page + _PER_PAGE]))
    with serve(root) as address:
        (root / "address").write_text(address)
        (data / "sources.csv").write_text("file,url\n" + "".join(f"{name},{address}data/{name}\n" for name in names))
        yield address, first


def _write_video(path, pictures, seconds):
    """720p H.264, in which the camera pans across one image after another."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", _FPS, {"preset": "veryfast"})
        stream.width, stream.height = 1280, 720
        for number in range(seconds * _FPS):
            shot, step = divmod(number, _SHOT_S * _FPS)
            if not step:
                scene = cv2.resize(cv2.imread(str(pictures[shot])), (1800, 1000))
            view = np.ascontiguousarray(scene[step : step + 720, 2 * step : 2 * step + 1280])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view, format="bgr24")))
        container.mux(stream.encode())
