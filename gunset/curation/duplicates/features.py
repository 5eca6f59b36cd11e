"""All that is remembered of one image, in about 9 kB."""

import os
from typing import Any, NamedTuple

import cv2
import numpy as np

from gunset.core.fingerprint import fingerprint_pixels
from gunset.core.images import UnreadableImage, load_image, read_header
from gunset.curation.duplicates.content import find_content
from gunset.curation.duplicates.geometry import move, shift, stretch, warp
from gunset.curation.duplicates.keypoints import KEYPOINT, find_keypoints
from gunset.curation.duplicates.threads import tuned_for_small_images

FEATURES_METHOD = "duplicate-features-4"
VIEW_SIDE = 160

_FINGERPRINT_SIDE = 32  # What pHash looks at.
_VIEW_QUALITY = 90
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_SPECK_LEVELS = 60
_MIN_SPECKLED_SHARE = 0.002
_HEADER = np.dtype(
    [
        ("fingerprint", "u8"),
        ("size", "i4", 2),
        ("file_bytes", "i8"),
        ("to_view", "f8", (3, 3)),
        ("fill", "i4"),
        ("counts", "i4", 3),
    ]
)


class Features(NamedTuple):
    """The *view* is the image's content, stretched to a small grey square. Places are in its pixels.

    `to_view` starts from the upright image of `size`. `hull`, `surround` and `fill` are as in `Content`.
    """

    fingerprint: int
    size: tuple[int, int]
    file_bytes: int
    to_view: np.ndarray
    fill: int
    hull: np.ndarray
    surround: np.ndarray
    keypoints: np.ndarray
    view_jpeg: np.ndarray

    def view(self) -> np.ndarray:
        return cv2.imdecode(self.view_jpeg, cv2.IMREAD_GRAYSCALE)


def describe_image(path: str) -> bytes:
    """Return what `unpack_features` reads, or nothing if the image cannot be decoded."""
    try:
        size = read_header(path)[:2]
        grey = load_image(path, grey=True, min_side_px=VIEW_SIDE)
    except UnreadableImage:
        return b""
    return describe_pixels(grey, size, path)


@tuned_for_small_images()
def describe_pixels(grey: np.ndarray, size: tuple[int, int], path: str) -> bytes:
    """`size` is the upright image's own, and `grey` may be smaller."""
    if size[0] * size[1] <= 4 * VIEW_SIDE**2:  # In a larger image, shrinking averages the specks away.
        grey = _remove_speckle(grey)
    content = find_content(grey)
    to_view = shift(-0.5, -0.5) @ np.diag([VIEW_SIDE, VIEW_SIDE, 1]) @ content.to_unit
    view = warp(grey, to_view, (VIEW_SIDE, VIEW_SIDE))
    parts = [move(content.hull, to_view), move(content.surround, to_view), find_keypoints(view)]
    header = (
        int(fingerprint_pixels(cv2.resize(view, (_FINGERPRINT_SIDE,) * 2, interpolation=cv2.INTER_AREA)), 16),
        size,
        os.path.getsize(path),
        to_view @ stretch(size, grey.shape[::-1]),
        content.fill,
        [part.nbytes for part in parts],
    )
    jpeg = cv2.imencode(".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, _VIEW_QUALITY])[1]
    return b"".join(part.tobytes() for part in (np.array(header, _HEADER), *parts, jpeg))


def unpack_features(packed: bytes) -> Features:
    header: Any = np.frombuffer(packed, _HEADER, 1).item()
    fingerprint, size, file_bytes, to_view, fill, counts = header
    hull, surround, keypoints, jpeg = np.split(np.frombuffer(packed, np.uint8)[_HEADER.itemsize :], counts.cumsum())
    polygons = [polygon.view(np.float32).reshape(-1, 2) for polygon in (hull, surround)]
    width, height = size.tolist()
    return Features(
        fingerprint,
        (width, height),
        file_bytes,
        to_view,
        fill,
        polygons[0],
        polygons[1],
        keypoints.view(KEYPOINT),
        jpeg,
    )


def _remove_speckle(grey: np.ndarray) -> np.ndarray:
    """Paint over salt-and-pepper noise, if the image has any."""
    lone = cv2.max(cv2.subtract(grey, cv2.dilate(grey, _RING)), cv2.subtract(cv2.erode(grey, _RING), grey))
    if np.count_nonzero(lone > _SPECK_LEVELS) < _MIN_SPECKLED_SHARE * grey.size:
        return grey
    median = cv2.medianBlur(grey, 3)
    return np.where(cv2.absdiff(grey, median) > _SPECK_LEVELS, median, grey)
