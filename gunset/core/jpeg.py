"""The segments of a JPEG file, for the jobs that must not decode it."""

import struct
from collections.abc import Iterator

START, END = b"\xff\xd8", b"\xff\xd9"
APP1, SCAN = 0xE1, 0xDA  # APP1 holds EXIF and XMP, either of which can turn the image.
_PLAIN_FRAMES = (0xC0, 0xC1, 0xC2)


def segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each header segment as (marker, start, end), up to the first scan or as far as they can be followed."""
    start, marker, last = 2, 0, len(content) - 10
    while marker != SCAN and start <= last and content[start] == 0xFF and 0xC0 <= (marker := content[start + 1]) < 0xFF:
        end = start + 2 + (content[start + 2] << 8 | content[start + 3])
        yield marker, start, end
        start = end


def plain_size(head: bytes) -> tuple[int, int] | None:
    """Return the size of an 8-bit grey or colour JPEG that has no EXIF, from its first bytes; else None.

    Most dataset images are of this kind, and Pillow takes several times as long to say the same.
    """
    size = None
    for marker, start, _ in segments(head) if head.startswith(START) else ():
        if marker in _PLAIN_FRAMES:
            bits, height, width, channels = struct.unpack_from(">BHHB", head, start + 4)
            size = (width, height) if bits == 8 and channels in (1, 3) and width and height else None
        elif marker == SCAN:
            return size
        elif marker == APP1:
            break
    return None
