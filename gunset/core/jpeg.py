"""The segments of a JPEG file, for the jobs that must not decode it."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

START, END = b"\xff\xd8", b"\xff\xd9"
APP1, SCAN = 0xE1, 0xDA  # APP1 holds EXIF and XMP, either of which can turn the picture.
_PLAIN_FRAMES = (0xC0, 0xC1, 0xC2)


def segments(stream: BinaryIO) -> Iterator[tuple[int, int, int]]:
    """Yield each header segment as (marker, start, end), with `stream` at its content, up to the first scan."""
    start, marker = 2, 0
    while marker != SCAN:
        stream.seek(start)
        head = stream.read(4)
        if len(head) < 4 or head[0] != 0xFF or not 0xC0 <= head[1] < 0xFF:
            return
        marker, end = head[1], start + 2 + int.from_bytes(head[2:])
        yield marker, start, end
        start = end


def plain_size(stream: BinaryIO) -> tuple[int, int] | None:
    """Return the size of an 8-bit grey or colour JPEG that has no EXIF, else None.

    Most dataset pictures are of this kind, and Pillow takes five times as long to say the same.
    """
    size = None
    for marker, _, _ in segments(stream):
        if marker == APP1:
            return None
        if marker in _PLAIN_FRAMES:
            bits, height, width, channels = struct.unpack(">BHHB", stream.read(6).ljust(6, b"\0"))
            size = (width, height) if bits == 8 and channels in (1, 3) and width and height else None
        if marker == SCAN:
            return size
    return None
