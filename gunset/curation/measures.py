"""Measuring an image's sharpness and light. Workers import this module, so it stays light."""

import json
import math

import cv2
import numpy as np

from gunset.core.images import UnreadableImage, load_image, read_header
from gunset.curation.duplicates.describe import VIEW_SIDE, describe_image, describe_pixels

METHOD = "measures-1"
SIDE_PX = 256  # Sharpness is judged at one size, so that it means the same on a thumbnail and a photograph.

_MOST_REDUCTION = 8


def measure_image(path: str) -> bytes:
    """Return the measures as JSON, or `unreadable` with the reason."""
    try:
        return measure_pixels(load_image(path, grey=True, min_side_px=SIDE_PX))
    except UnreadableImage as error:
        return json.dumps({"unreadable": str(error)}).encode()


def measure_pixels(grey: np.ndarray) -> bytes:
    if (scale := SIDE_PX / min(grey.shape)) < 0.8:
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    darkest, shadows, highlights, brightest = _levels(grey, 0.0002, 0.002, 0.99, 0.9998)
    measures = {"shadows": shadows, "highlights": highlights, "contrast": brightest - darkest}
    return json.dumps(measures | {"sharpness": _sharpness(grey)}).encode()


def _sharpness(grey: np.ndarray) -> float:
    """Return the share of their steepness that the strongest edges lose to a further blur.

    A blurred image has little left to lose. Unlike the variance of the Laplacian, this does not
    fall with contrast, nor for a small crisp gun on a plain ground.
    """
    crisp, soft = (
        _levels(cv2.morphologyEx(view, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), 0.998)[0]
        for view in (grey, cv2.GaussianBlur(grey, (0, 0), 2))
    )
    return round(1 - soft / crisp, 3) if crisp else 0.0


def _levels(grey: np.ndarray, *quantiles: float) -> list[int]:
    counts = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel().cumsum()
    return np.searchsorted(counts, np.multiply(quantiles, counts[-1])).tolist()


def inspect_image(path: str) -> tuple[bytes, bytes]:
    """Return exactly what `measure_image` and `describe_image` would."""
    try:
        header, grey = read_header(path), load_image(path, grey=True, min_side_px=SIDE_PX)
    except UnreadableImage:
        return measure_image(path), describe_image(path)
    side = min(grey.shape)
    # A description starts from a smaller decoding where JPEG offers one, and must not depend on who asks for it.
    has_smaller = (
        header.format == "JPEG" and side >= 2 * VIEW_SIDE and side > math.ceil(min(header[:2]) / _MOST_REDUCTION)
    )
    return measure_pixels(grey), describe_image(path) if has_smaller else describe_pixels(grey, header[:2], path)
