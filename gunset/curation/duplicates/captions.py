"""Telling a caption bar, which a copy may have, from something that has entered the scene."""

from typing import NamedTuple

import cv2
import numpy as np

from gunset.curation.duplicates.geometry import polygon_mask
from gunset.curation.duplicates.likeness import tone_shares

# Lengths are shares of the view's side. The limits part the bars of edited copies from the hands and shadows
# that enter a fixed camera's frame, which are stubbier, patchier or rounder.
_THICKNESS = (0.025, 0.16)
_MIN_LENGTH = 0.2
_MIN_ELONGATION = 3
_MAX_GAP = 0.04
_MIN_CHANGED_SHARE = 0.35
_MIN_SQUARENESS = 0.8
_FLAT_LEVELS = 17
_MIN_STANDING_OUT = 0.05  # How much commoner the bar's tone is in it than beside it; most of it can be lettering.
_MARGIN_PX = 4


class Caption(NamedTuple):
    """`owner` is the index of the image that bears it."""

    outline: np.ndarray
    owner: int


def find_caption(
    differs: np.ndarray, images: tuple[np.ndarray, np.ndarray], mask: np.ndarray, edge: np.ndarray
) -> Caption | None:
    """Return the bar along the polygon `edge` that holds every differing pixel, if there is one."""
    side, changed = len(mask), cv2.findNonZero(differs.view(np.uint8))
    hull = cv2.convexHull(changed)
    centre, sides, angle = cv2.minAreaRect(hull)
    thickness, length = sorted(sides)
    if not _THICKNESS[0] <= thickness / side <= _THICKNESS[1]:
        return None
    if length < max(_MIN_LENGTH * side, _MIN_ELONGATION * thickness):
        return None
    if cv2.pointPolygonTest(edge, centre, True) > thickness / 2 + _MAX_GAP * side:
        return None

    def outline(margin_px: float) -> np.ndarray:
        return cv2.boxPoints((centre, [extent + 2 * margin_px for extent in sides], angle))

    bar = polygon_mask(outline(0), mask.shape) & mask
    area = cv2.countNonZero(bar)
    if len(changed) < _MIN_CHANGED_SHARE * area or cv2.contourArea(hull) < _MIN_SQUARENESS * area:
        return None
    beside = cv2.subtract(polygon_mask(outline(2 * _MARGIN_PX), mask.shape) & mask, bar)
    standing_out = [(tone_shares(p, bar, _FLAT_LEVELS) - tone_shares(p, beside, _FLAT_LEVELS)).max() for p in images]
    if max(standing_out) < _MIN_STANDING_OUT:
        return None
    return Caption(outline(_MARGIN_PX), int(np.argmax(standing_out)))
