"""Describing one image in about 9 kB: its content inside any bars or fill, as a small view with keypoints."""

import os
from typing import Any, NamedTuple

import cv2
import numpy as np

from gunset.core.images import UnreadableImage, load_image, read_header
from gunset.curation.duplicates.geometry import (
    frame_corners,
    move,
    one_opencv_thread,
    polygon_mask,
    shift,
    shrink,
    square,
    stretch,
    warp,
)
from gunset.curation.duplicates.keypoints import KEYPOINT, find_keypoints
from gunset.curation.duplicates.traits import TRAITS, find_traits

_SIDE = 160
_LAYERS = 3  # A product shot on white, letterboxed in grey, then turned over black.
_TOLERANCE = 10  # Grey levels; JPEG ripples on a flat bar stay below it.
_MIN_RIM_SHARE = 0.2
_MIN_PURITY = 0.55  # Fill is of one level, where a dull wall spreads over its neighbours.
_MAX_OPEN_SHARE = 0.15
_MIN_BAR_STEP = 0.45
_MIN_CAPTION_AREA = 0.01 * _SIDE**2
_MAX_CAPTION_DEPTH = 0.16 * _SIDE
_MIN_AREA = 64
_MIN_SQUARENESS = 0.9
_MIN_IMAGE_SHARE = 0.16  # A smaller hull is an object, and not an image within the image.
_MIN_WINDOW_SHARE = 0.45
_MARGIN = 0.025  # Keeps an object's outline, and a little of its ground, in sight.

FEATURES_METHOD = "duplicate-features-5"
VIEW_SIDE = 160
POSES = 8

_FINGERPRINT_SIDE = 32  # What pHash looks at.
_WAVES = np.cos(np.outer(np.arange(8), np.arange(_FINGERPRINT_SIDE) + 0.5) * np.pi / _FINGERPRINT_SIDE)
_FLIP = (-1) ** np.arange(8)
_MIRRORINGS = np.array([np.outer(down, across) for down in (_FLIP**2, _FLIP) for across in (_FLIP**2, _FLIP)])
_VIEW_QUALITY = 90
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_SPECK_LEVELS = 60
_MIN_SPECKLED_SHARE = 0.002
_HEADER = np.dtype(
    [
        ("fingerprints", "u8", POSES),
        ("traits", TRAITS),
        ("size", "i4", 2),
        ("file_bytes", "i8"),
        ("to_view", "f8", (3, 3)),
        ("fill", "i4"),
        ("counts", "i4", 3),
    ]
)


class Content(NamedTuple):
    """`hull` holds all that is not fill. From there out to `surround`, the image is flat, of the grey level `fill`.

    `fill` is -1 where there is none. `to_unit` maps the content, squared up, to the unit square.
    `outermost` is the hull, in the small square, and the fill of the first layer that was trimmed.
    """

    hull: np.ndarray
    surround: np.ndarray
    to_unit: np.ndarray
    fill: int
    outermost: tuple[np.ndarray, int]


def find_content(small: np.ndarray, size: tuple[int, ...]) -> Content:
    """`small` is an image of this width and height, as a square."""
    hull = surround = frame_corners(_SIDE, _SIDE)
    axes, fill, outermost = np.eye(3), -1, (hull, -1)
    for layer in range(_LAYERS):
        inside = cv2.erode(polygon_mask(hull, small.shape), None, iterations=3 if layer else 0, borderValue=0)
        peeled = ((tone, _peel(small, inside, tone)) for tone in _rim_tones(small, inside, fill))
        tone, inner = next(((tone, inner) for tone, inner in peeled if inner is not None), (-1, None))
        if inner is None:
            break
        surround, hull, fill = hull, inner, tone
        outermost = outermost if layer else (hull, fill)
        if cv2.contourArea(hull) < _MIN_IMAGE_SHARE * cv2.contourArea(surround):
            break
        # Peeling on would take a knife's black handle for a frame. Only black also hides parts of a photograph.
        if tone > _TOLERANCE and not _is_solid_quadrilateral(small, hull, tone):
            break
        if (found := _parallelogram(hull)) is not None:
            axes = found
    low, high = _choose_window(move(hull, axes), move(surround, axes), _MARGIN if fill >= 0 else 0)
    to_small = stretch(size, (_SIDE, _SIDE))
    to_unit = np.diag([*(1 / (high - low)), 1]) @ shift(*-low) @ axes @ to_small
    back = np.linalg.inv(to_small)
    return Content(move(hull, back), move(surround, back), to_unit, fill, outermost)


def _choose_window(hull: np.ndarray, surround: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of a box around the hull, widened where a thin object would be stretched out of shape."""
    low, high, least, most = hull.min(axis=0), hull.max(axis=0), surround.min(axis=0), surround.max(axis=0)
    extent = high - low
    if cv2.contourArea(hull) < _MIN_IMAGE_SHARE * cv2.contourArea(surround):
        extent = np.maximum(extent, _MIN_WINDOW_SHARE * (most - least))
    low = ((low + high - extent) / 2).clip(least, most - extent)
    return low - margin * extent, low + (1 + margin) * extent


def _rim_tones(small: np.ndarray, inside: np.ndarray, outer_fill: int) -> list[int]:
    """Return the grey levels that much of the rim of `inside` has, black first, since rotation fill is outermost."""
    rim = cv2.subtract(inside, cv2.erode(inside, None, borderValue=0))
    counts = cv2.calcHist([small], [0], rim, [256], [0, 256]).ravel()
    near, tones = np.convolve(counts, [1, 1, 1.1, 1, 1], "same"), []
    if outer_fill >= 0 and near[outer_fill] > _MAX_OPEN_SHARE * counts.sum():
        return []  # The ground shows inside the hull, so this is an object, and not an image within an image.
    while near[tone := int(near.argmax())] > _MIN_RIM_SHARE * counts.sum():
        around = slice(max(tone - _TOLERANCE, 0), tone + _TOLERANCE)
        if near[tone] > _MIN_PURITY * counts[around].sum():
            tones.append(tone)
        near[around] = 0
    return sorted(tones, key=lambda tone: tone > _TOLERANCE)


def _peel(small: np.ndarray, inside: np.ndarray, tone: int) -> np.ndarray | None:
    """Return the hull of what is not of this tone, unless that is next to nothing or nearly everything."""
    busy = cv2.medianBlur(cv2.subtract(inside, cv2.inRange(small, tone - _TOLERANCE, tone + _TOLERANCE)), 3)
    for lines in (busy, busy.T):
        _wipe_captioned_bars(lines)
    contours, _ = cv2.findContours(busy, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    hull = cv2.convexHull(np.concatenate(contours)).reshape(-1, 2).astype(np.float32)
    return hull if _MIN_AREA <= cv2.contourArea(hull) <= 0.97 * cv2.countNonZero(inside) else None


def _wipe_captioned_bars(busy: np.ndarray) -> None:
    """Clear the rows of a letterbox's two equal bars, if all that they hold is a large patch at the frame's edge."""
    shares = busy.sum(axis=1, dtype=np.int32) / (255 * _SIDE)
    steps = np.minimum(shares[3:] - shares[:-3], shares[-4::-1] - shares[:2:-1])[: _SIDE // 2]
    bar = int(steps.argmax())
    if steps[bar] < _MIN_BAR_STEP or bar < _SIDE // 20:
        return
    bars = np.concatenate([busy[:bar], busy[-bar:]]) > 0
    rows, columns = np.nonzero(bars)
    depths = np.minimum(rows, 2 * bar - 1 - rows), np.minimum(columns, _SIDE - 1 - columns)
    if len(rows) > _MIN_CAPTION_AREA and any(d.min() == 0 and d.max() < _MAX_CAPTION_DEPTH for d in depths):
        busy[: bar + 1] = busy[-bar - 1 :] = 0


def _is_solid_quadrilateral(small: np.ndarray, hull: np.ndarray, fill: int) -> bool:
    inside = polygon_mask(hull, small.shape)
    holes = cv2.countNonZero(cv2.inRange(small, fill - _TOLERANCE, fill + _TOLERANCE) & inside)
    is_upright = cv2.contourArea(hull) > _MIN_SQUARENESS * np.ptp(hull, axis=0).prod()
    return is_upright or (holes < _MAX_OPEN_SHARE * cv2.countNonZero(inside) and _parallelogram(hull) is not None)


def _parallelogram(hull: np.ndarray) -> np.ndarray | None:
    """Return the map that squares up a turned or sheared image, if that is what the hull outlines."""
    area = cv2.contourArea(hull)
    if len(hull) < 4 or area > _MIN_SQUARENESS * np.ptp(hull, axis=0).prod():
        return None
    corners = cv2.approxPolyN(hull, 4).reshape(-1, 2)
    if len(corners) != 4:
        return None
    a, b, c, d = corners
    if np.hypot(*(a + c - b - d)) > 0.05 * area**0.5 + 2 or area < 0.95 * cv2.contourArea(corners):
        return None
    sides = np.array([b - a + c - d, d - a + c - b]).T
    return square(np.c_[np.linalg.inv(sides), [0, 0]])


class Features(NamedTuple):
    """The *view* is the image's content, stretched to a small grey square. Places are in its pixels.

    `to_view` starts from the upright image of `size`. `hull`, `surround` and `fill` are as in `Content`.
    `fingerprints` are the view's pHash as it lies, and then in each other quarter turn and mirroring.
    """

    fingerprints: np.ndarray
    traits: np.ndarray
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
        rgb = load_image(path, min_side_px=VIEW_SIDE)
    except UnreadableImage:
        return b""
    return describe_pixels(rgb, size, os.path.getsize(path))


@one_opencv_thread()
def describe_pixels(rgb: np.ndarray, size: tuple[int, int], file_bytes: int) -> bytes:
    """`size` is the upright image's own, and `rgb` may be smaller."""
    grey = given = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    if size[0] * size[1] <= 4 * VIEW_SIDE**2:  # In a larger image, shrinking averages the specks away.
        grey = _remove_speckle(grey)
    small = cv2.medianBlur(shrink(grey, (_SIDE, _SIDE)), 3)
    content = find_content(small, grey.shape[::-1])
    to_view = shift(-0.5, -0.5) @ np.diag([VIEW_SIDE, VIEW_SIDE, 1]) @ content.to_unit
    view = warp(grey, to_view, (VIEW_SIDE, VIEW_SIDE))
    parts = [move(content.hull, to_view), move(content.surround, to_view), find_keypoints(view)]
    header = (
        _fingerprints(view),
        find_traits(rgb, small, *content.outermost, speckled=grey is not given),
        size,
        file_bytes,
        to_view @ stretch(size, grey.shape[::-1]),
        content.fill,
        [part.nbytes for part in parts],
    )
    jpeg = cv2.imencode(".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, _VIEW_QUALITY])[1]
    return b"".join(part.tobytes() for part in (np.array(header, _HEADER), *parts, jpeg))


def unpack_features(packed: bytes) -> Features:
    header: Any = np.frombuffer(packed, _HEADER, 1)[0]
    fingerprints, traits, size, file_bytes, to_view, fill, counts = header
    *polygons, keypoints, jpeg = np.split(np.frombuffer(packed, np.uint8)[_HEADER.itemsize :], counts.cumsum())
    hull, surround = (polygon.view(np.float32).reshape(-1, 2) for polygon in polygons)
    return Features(
        fingerprints,
        traits,
        tuple(size.tolist()),
        int(file_bytes),
        to_view,
        int(fill),
        hull,
        surround,
        keypoints.view(KEYPOINT),
        jpeg,
    )


def _fingerprints(view: np.ndarray) -> np.ndarray:
    """A pHash says which of the lowest cosine terms are above their median, and mirroring negates the odd terms."""
    terms = _WAVES @ cv2.resize(view, (_FINGERPRINT_SIDE,) * 2, interpolation=cv2.INTER_AREA) @ _WAVES.T
    posed = np.array([terms * _MIRRORINGS, terms.T * _MIRRORINGS]).reshape(POSES, -1).round(6)
    return np.packbits(posed > np.sort(posed)[:, 31:32], axis=1).view(">u8").ravel()


def _remove_speckle(grey: np.ndarray) -> np.ndarray:
    """Paint over salt-and-pepper noise, if the image has any."""
    lone = cv2.max(cv2.subtract(grey, cv2.dilate(grey, _RING)), cv2.subtract(cv2.erode(grey, _RING), grey))
    if np.count_nonzero(lone > _SPECK_LEVELS) < _MIN_SPECKLED_SHARE * grey.size:
        return grey
    median = cv2.medianBlur(grey, 3)
    return np.where(cv2.absdiff(grey, median) > _SPECK_LEVELS, median, grey)
