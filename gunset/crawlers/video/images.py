"""A decoded frame as it is meant to be seen: upright, with square pixels."""

import struct
from typing import Any

import av
from PIL import Image

from gunset.crawlers.outcome import Failure


def to_image(frame: av.VideoFrame, pixel_aspect: float) -> Image.Image:
    """Return an image in mode RGBX."""
    try:
        # Pillow holds RGB in four bytes a pixel, so this layout is taken over without a copy.
        plane: Any = frame.reformat(width=round(frame.width * pixel_aspect), format="rgb0", threads=1).planes[0]
    except av.FFmpegError as error:
        raise Failure("bad_video", f"its colours cannot be converted to RGB ({error.strerror})", final=True) from error
    image = Image.frombuffer("RGBX", (plane.width, plane.height), plane, "raw", "RGBX", plane.line_size, 1)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        image = _upright(image, bytes(matrix))
    return image


def _upright(image: Image.Image, display_matrix: bytes) -> Image.Image:
    """Apply the whole matrix: `frame.rotation` takes a front camera's mirroring for half a turn."""
    x_from_x, y_from_x, _, x_from_y, y_from_y = struct.unpack_from("5i", display_matrix)
    across, down = x_from_x, y_from_y
    if abs(y_from_x) > abs(x_from_x):
        image, across, down = image.transpose(Image.Transpose.TRANSPOSE), x_from_y, y_from_x
    if across < 0:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if down < 0 else image
