"""Where an image's real content lies, inside its bars, rotation fill and plain background."""

from typing import NamedTuple

import cv2
import numpy as np

from gunset.curation.duplicates.geometry import frame_corners, move, polygon_mask, shift, shrink, square, stretch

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
_MIN_IMAGE_SHARE = 0.16  # A smaller hull is an object, and not an image within the image.
_MIN_WINDOW_SHARE = 0.45
_MARGIN = 0.025  # Keeps an object's outline, and a little of its ground, in sight.


class Content(NamedTuple):
    """`hull` holds all that is not fill. From there out to `surround`, the image is flat, of the grey level `fill`.

    `fill` is -1 where there is none. `to_unit` maps the content, squared up, to the unit square.
    """

    hull: np.ndarray
    surround: np.ndarray
    to_unit: np.ndarray
    fill: int


def find_content(grey: np.ndarray) -> Content:
    small = cv2.medianBlur(shrink(grey, (_SIDE, _SIDE)), 3)
    hull = surround = frame_corners(_SIDE, _SIDE)
    axes, fill = np.eye(3), -1
    for layer in range(_LAYERS):
        inside = cv2.erode(polygon_mask(hull, small.shape), None, iterations=3 if layer else 0, borderValue=0)
        peeled = ((tone, _peel(small, inside, tone)) for tone in _rim_tones(small, inside, fill))
        tone, inner = next(((tone, inner) for tone, inner in peeled if inner is not None), (-1, None))
        if inner is None:
            break
        surround, hull, fill = hull, inner, tone
        if cv2.contourArea(hull) < _MIN_IMAGE_SHARE * cv2.contourArea(surround):
            break
        if (found := _parallelogram(hull)) is not None:
            axes = found
    low, high = _choose_window(move(hull, axes), move(surround, axes), _MARGIN if fill >= 0 else 0)
    to_small = stretch(grey.shape[::-1], (_SIDE, _SIDE))
    to_unit = np.diag([*(1 / (high - low)), 1]) @ shift(*-low) @ axes @ to_small
    back = np.linalg.inv(to_small)
    return Content(move(hull, back), move(surround, back), to_unit, fill)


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


def _parallelogram(hull: np.ndarray) -> np.ndarray | None:
    """Return the map that squares up a turned or sheared image, if that is what the hull outlines."""
    area = cv2.contourArea(hull)
    if len(hull) < 4 or area > 0.9 * np.ptp(hull, axis=0).prod():
        return None
    corners = cv2.approxPolyN(hull, 4).reshape(-1, 2)
    if len(corners) != 4:
        return None
    a, b, c, d = corners
    if np.hypot(*(a + c - b - d)) > 0.05 * area**0.5 + 2 or area < 0.95 * cv2.contourArea(corners):
        return None
    sides = np.array([b - a + c - d, d - a + c - b]).T
    return square(np.c_[np.linalg.inv(sides), [0, 0]])
