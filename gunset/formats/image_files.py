"""Putting an image into a written dataset, so that every trainer sees what gunset saw."""

import io
import shutil
from typing import NamedTuple

from PIL import Image

from gunset.core import jpeg
from gunset.core.content import png_chunks
from gunset.core.errors import GunsetError
from gunset.core.files import link_or_copy
from gunset.core.images import SUFFIX_OF_FORMAT, Header, UnreadableImage, load_image, read_header

_LOSSLESS = ("PNG", "BMP", "TIFF", "GIF")
# APP0, APP2 and APP14 say how to show the colours; other APP segments and comments describe the photographer.
_JPEG_METADATA = {*range(0xE1, 0xF0), 0xFE} - {0xE2, 0xEE}
_PNG_METADATA = (b"eXIf", b"tEXt", b"iTXt", b"zTXt", b"tIME")


class Placement(NamedTuple):
    """`target` has no suffix. `how` is `copy`, `link` or `strip`, which leaves out EXIF and other metadata."""

    source: str
    target: str
    how: str


def place_image(placement: Placement) -> str:
    """Write the image upright as JPEG or PNG, re-encoding it only if it must be, and return its suffix."""
    try:
        return _place(*placement)
    except UnreadableImage as error:  # Damage in its middle shows only once it is decoded.
        raise GunsetError(f"{placement.source} {error}; replace it, or take it out.") from error


def _place(source: str, target: str, how: str) -> str:
    header = read_header(source)
    suffix = SUFFIX_OF_FORMAT["PNG" if header.format in _LOSSLESS else "JPEG"]
    if not header.plain:
        Image.fromarray(load_image(source)).save(target + suffix, quality=95, subsampling=0)
    elif how == "strip":
        with open(source, "rb") as original, open(target + suffix, "wb") as stripped:
            stripped.write(_without_metadata(original.read(), header))
    elif how == "link":
        link_or_copy(source, target + suffix)
    else:
        shutil.copyfile(source, target + suffix)
    return suffix


def _without_metadata(content: bytes, header: Header) -> bytes:
    if header.format == "PNG":
        return b"".join([content[:8], *(chunk for chunk in png_chunks(content) if chunk[4:8] not in _PNG_METADATA)])
    kept = [jpeg.START]
    for marker, start, end in jpeg.segments(content):
        if marker == jpeg.SCAN:
            # Phones append previews and clips, each with metadata of its own, after the image's end.
            return b"".join([*kept, content[start:].partition(jpeg.END)[0], jpeg.END])
        if marker not in _JPEG_METADATA and content[start + 4 : start + 8] != b"MPF\0":
            kept.append(content[start:end])
    encoded = io.BytesIO()  # Its segments could not be followed, so nothing in them can be vouched for.
    Image.fromarray(load_image(io.BytesIO(content))).save(encoded, "JPEG", quality=95, subsampling=0)
    return encoded.getvalue()
