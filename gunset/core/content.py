"""A checksum of what an image file shows, which an edit to its metadata leaves as it is."""

import hashlib
import io
from collections.abc import Iterator
from pathlib import Path

from gunset.core import jpeg
from gunset.core.images import Header, header_or_reason

_JPEG_NOTES = {*range(0xE0, 0xF0), 0xFE}
_PNG_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")


def content_checksum(content: bytes) -> str:
    """Return the SHA-256 of a JPEG's or PNG's coded pixels and its EXIF turn; of any other file, that of its bytes."""
    header = header_or_reason(io.BytesIO(content))
    parts = _coded_pixels(content, header.format) if isinstance(header, Header) else None
    if parts is None or isinstance(header, str):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha256(b"".join([bytes([header.orientation]), *parts])).hexdigest()


def file_checksums(path: str) -> tuple[str, str] | None:
    """Return the SHA-256 of a file and its content checksum, or None if it is missing."""
    try:
        content = Path(path).read_bytes()
    except FileNotFoundError:
        return None
    return hashlib.sha256(content).hexdigest(), content_checksum(content)


def png_chunks(content: bytes) -> Iterator[bytes]:
    """Yield each chunk whole. Its type is `chunk[4:8]`."""
    start, chunk = 8, b""
    while start < len(content) and chunk[4:8] != b"IEND":
        yield (chunk := content[start : start + 12 + int.from_bytes(content[start : start + 4])])
        start += len(chunk)


def _coded_pixels(content: bytes, kind: str) -> list[bytes] | None:
    if kind == "PNG":  # Without lengths and checksums, since editors cut the pixels into chunks anew.
        return [chunk[8:-4] for chunk in png_chunks(content) if chunk[4:8] in _PNG_PIXELS]
    parts: list[bytes] = []
    for marker, start, end in jpeg.segments(content) if kind == "JPEG" else ():
        if marker == jpeg.SCAN:
            return [*parts, content[start:].rpartition(jpeg.END)[0] or content[start:]]
        if marker not in _JPEG_NOTES:
            parts.append(content[start:end])
    return None
