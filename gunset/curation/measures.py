"""Measuring an image's sharpness and light. Workers import this module, so it stays light."""

import json
import os

import cv2
import numpy as np

from gunset.core.images import UnreadableImage, load_image, read_header
from gunset.curation.duplicates.describe import VIEW_SIDE, describe_pixels

METHOD = "measures-1"
SIDE_PX = 256  # Sharpness is judged at one size, so that it means the same on a thumbnail and a photograph.


def inspect_image(path: str) -> tuple[bytes, bytes]:
    """Return the measures as JSON, or `unreadable` with the reason, and exactly what `describe_image` would."""
    try:
        header, rgb = read_header(path), load_image(path, min_side_px=VIEW_SIDE)
        # Decoding a large image takes longer than all else, so it is done again only if the first was too small.
        is_too_small = min(rgb.shape[:2]) < min(SIDE_PX, *header[:2])
        grey = (
            load_image(path, grey=True, min_side_px=SIDE_PX) if is_too_small else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        )
    except UnreadableImage as error:
        return json.dumps({"unreadable": str(error)}).encode(), b""
    return measure_pixels(grey), describe_pixels(rgb, header[:2], os.path.getsize(path))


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
