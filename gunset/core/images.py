"""Opening an image: upright, 8 bits a channel, with transparency laid over white."""

import math
import os
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from typing import BinaryIO, NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from gunset.core import jpeg
from gunset.core.errors import GunsetError

MAX_PIXELS = 250_000_000  # Above the 200 megapixels of the largest phone cameras.
SUFFIX_OF_FORMAT = {
    "JPEG": ".jpg",
    "PNG": ".png",
    "WEBP": ".webp",
    "BMP": ".bmp",
    "TIFF": ".tif",
    "GIF": ".gif",
    "AVIF": ".avif",
    "HEIF": ".heic",
}
_PLUGINS = {name.upper(): name for name in ("Jpeg", "Png", "WebP", "Bmp", "Tiff", "Gif", "Avif")}
IMAGE_SUFFIXES = frozenset({*SUFFIX_OF_FORMAT.values(), ".jpeg", ".jpe", ".jfif", ".tiff", ".heif"})
_TRAILERS = {"JPEG": jpeg.END, "PNG": b"IEND\xaeB`\x82"}
_HEAD_BYTES, _TAIL_BYTES = 4096, 8
# By EXIF orientation. Pillow's exif_transpose also rewrites the EXIF, and fails on a camera's oddly typed tag.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Source = str | os.PathLike[str] | BinaryIO


class UnreadableImage(GunsetError):
    """The message says why, and leaves naming the file to the caller."""


class Header(NamedTuple):
    """`width` and `height` are upright. A `plain` image looks the same in every program that opens it."""

    width: int
    height: int
    format: str
    orientation: int
    plain: bool


def read_header(source: Source) -> Header:
    """Return what an image is, having made sure that it is not cut short."""
    head, tail = _ends(source)
    if tail.endswith(jpeg.END) and (size := jpeg.plain_size(head)) and size[0] * size[1] <= MAX_PIXELS:
        return Header(*size, "JPEG", 1, True)
    with _stream(source) as stream:
        image = _open(stream)
        width, height = image.size
        kind = "JPEG" if image.format == "MPO" else str(image.format)
        whole = kind in _TRAILERS and tail.endswith(_TRAILERS[kind])
        orientation = _orientation(image)
        if orientation > 4 and kind != "TIFF":  # Pillow has already turned a TIFF's size.
            width, height = height, width
        plain = kind in _TRAILERS and orientation == 1 and _is_opaque_8_bit(image)
        if not whole:
            image.draft(None, (1, 1))
            image.load()
        elif kind == "PNG":  # Its checksums show damage in the middle without decoding it.
            image.verify()
        return Header(width, height, kind, orientation, plain)


def header_or_reason(source: Source) -> Header | str:
    try:
        return read_header(source)
    except UnreadableImage as error:
        return str(error)


def load_image(source: Source, *, grey: bool = False, min_side_px: int | None = None) -> np.ndarray:
    """Return the upright pixels, RGB or grey.

    With `min_side_px`, a large JPEG is decoded at a half, quarter or eighth of its size, which is
    much faster, as long as both sides stay that long.
    """
    mode = "L" if grey else "RGB"
    with _stream(source) as stream:
        image = _open(stream)
        image.draft(mode, (min_side_px, min_side_px) if min_side_px else None)
        if (orientation := _orientation(image)) > 1 and image.format != "TIFF":  # Pillow turns a TIFF itself.
            image = image.transpose(_TURNS[orientation])
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return np.asarray(image if image.mode == mode else image.convert(mode))


def load_region(source: Source, size: tuple[int, int], region: Sequence[float], side_px: int) -> Image.Image:
    """Return the part between these corners, of an image of this upright size, with a longer side of `side_px`.

    What lies outside the image is black.
    """
    width, height = region[2] - region[0], region[3] - region[1]
    scale = side_px / max(width, height)
    image = Image.fromarray(load_image(source, min_side_px=math.ceil(min(size) * min(scale, 1))))
    x1, y1, x2, y2 = (round(value * image.width / size[0]) for value in region)
    shrunk = max(1, round(width * scale)), max(1, round(height * scale))
    return image.crop((x1, y1, max(x2, x1 + 1), max(y2, y1 + 1))).resize(shrunk, reducing_gap=3)


def _ends(source: Source) -> tuple[bytes, bytes]:
    """Return a file's first and last bytes, or none if it is too short or cannot be opened; decoding will say which."""
    try:
        with (
            open(source, "rb", buffering=0) if isinstance(source, (str, os.PathLike)) else nullcontext(source) as stream
        ):
            stream.seek(-_TAIL_BYTES, os.SEEK_END)
            tail = stream.read(_TAIL_BYTES)
            stream.seek(0)
            return stream.read(_HEAD_BYTES), tail
    except (OSError, ValueError):
        return b"", b""


@contextmanager
def _stream(source: Source) -> Iterator[BinaryIO]:
    try:
        with (
            open(source, "rb") if isinstance(source, str | os.PathLike) else nullcontext(source) as stream,
            warnings.catch_warnings(),
        ):
            # Broken EXIF is common and harmless, and Pillow's warning does not even name the file.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield stream
    except UnidentifiedImageError as error:
        raise UnreadableImage("is not an image") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"has more pixels than Pillow opens in this format: {error}") from error
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise UnreadableImage(f"cannot be decoded: {getattr(error, 'strerror', None) or error}") from error


def _open(stream: BinaryIO) -> Image.Image:
    if stream.seek(0, os.SEEK_END) == 0:
        raise UnreadableImage("is an empty file")
    stream.seek(0)
    image = _by_its_plugin(stream)
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(f"has more than the limit of {MAX_PIXELS:,} pixels")
    return image


def _by_its_plugin(stream: BinaryIO) -> Image.Image:
    """`Image.open` would need two of Pillow's global settings changed: its limit on pixels, and its list of formats."""
    kind = format_of(stream.read(16))
    stream.seek(0)
    if kind is not None:
        with suppress(SyntaxError, IndexError, TypeError, struct.error):  # How a plugin says "not mine".
            return pillow_heif.HeifImageFile(stream) if kind == "HEIF" else Image.OPEN[kind][0](stream, "")
    if kind == "AVIF":  # It also claims the brands that HEIC files share with it.
        stream.seek(0)
        with suppress(SyntaxError):
            return pillow_heif.HeifImageFile(stream)
    raise UnidentifiedImageError


def format_of(start: bytes) -> str | None:
    """Return the format that a file's first 16 bytes show, if it is one that gunset reads."""
    for name, plugin in _PLUGINS.items():
        import_module(f"PIL.{plugin}ImagePlugin")
        if (accepts := Image.OPEN[name][1]) and accepts(start) is True:
            return name
    return "HEIF" if pillow_heif.is_supported(start) else None


def _orientation(image: Image.Image) -> int:
    # A PNG's own getexif decodes the whole image in search of a late chunk, which browsers ignore.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def _is_opaque_8_bit(image: Image.Image) -> bool:
    return image.mode in ("RGB", "L") and not image.has_transparency_data
