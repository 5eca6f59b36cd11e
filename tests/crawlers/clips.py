"""Small videos whose frames spell their own numbers."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

_BITS = 10


def numbered_frame(number, size=(160, 96)):
    """The lower half has a stripe for each bit of `number`; the upper half slides, to give the codec work."""
    width, height = size
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[: height // 2] = (128 + 100 * np.sin((np.arange(width) + 2 * number) / 9))[:, None]
    bits = number >> (_BITS - 1 - np.arange(width) * _BITS // width) & 1
    pixels[height // 2 :] = 255 * bits[:, None]
    return pixels


def number_shown(path):
    grey = np.asarray(Image.open(path).convert("L"))
    height, width = grey.shape
    stripes = grey[3 * height // 4, ((np.arange(_BITS) + 0.5) * width / _BITS).astype(int)]
    return int("".join(str(int(level > 128)) for level in stripes), 2)


def write_clip(path, frames, rate=10, codec="libx264", display=None, **options):
    """`frames` is a count of numbered frames, or RGB arrays. `display` is (degrees anticlockwise, mirrored)."""
    frames = [numbered_frame(number) for number in range(frames)] if isinstance(frames, int) else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=Fraction(rate), options=options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv420p"
        if display:
            stream.set_display_rotation(*display)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path
