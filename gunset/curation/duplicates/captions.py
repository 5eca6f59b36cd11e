"""Telling a caption bar, which a copy may have, from something that has entered the scene."""

from typing import NamedTuple

import cv2
import numpy as np

from gunset.curation.duplicates.geometry import polygon_mask

# Lengths are shares of the view's side. A bar of 14% of a picture is 28% of a crop of half of it.
_MAX_THICKNESS = 0.3
_MIN_LENGTH = 0.2
_MIN_ELONGATION = 1.8
_MAX_GAP = 0.04
_FLAT_LEVELS = 17
_MIN_FLAT_SHARE = 0.15  # The rest is lettering.
_NEAR_LEVELS = 51
_MIN_COVERED_SHARE = 0.75
_MIN_CHANGED_SHARE = 0.15  # Two things that appeared at either end of a flat floor are no bar.
_MARGIN_PX = 4


class Caption(NamedTuple):
    """`owner` is the index of the picture that bears it."""

    outline: np.ndarray
    owner: int


def find_caption(
    differs: np.ndarray, pictures: tuple[np.ndarray, np.ndarray], mask: np.ndarray, edge: np.ndarray
) -> Caption | None:
    """Return the flat bar along the polygon `edge` that holds every differing pixel, if there is one."""
    side = len(mask)
    centre, sides, angle = cv2.minAreaRect(cv2.findNonZero(differs.view(np.uint8)))
    thickness, length = sorted(sides)
    if thickness > _MAX_THICKNESS * side or length < max(_MIN_LENGTH * side, _MIN_ELONGATION * thickness):
        return None
    if cv2.pointPolygonTest(edge, centre, True) > thickness / 2 + _MAX_GAP * side:
        return None

    def outline(margin_px: float) -> np.ndarray:
        return cv2.boxPoints((centre, [extent + 2 * margin_px for extent in sides], angle))

    bar = polygon_mask(outline(0), mask.shape) & mask
    area = cv2.countNonZero(bar)
    changed = cv2.bitwise_and(differs.view(np.uint8), bar)
    if cv2.countNonZero(changed) < _MIN_CHANGED_SHARE * area:
        return None
    # A bar leaves a pixel unchanged only where the picture had its tone already. Around a rifle, the scene shows.
    unchanged = cv2.copyTo(bar, 1 - changed)
    beside = cv2.subtract(polygon_mask(outline(2 * _MARGIN_PX), mask.shape) & mask, bar)
    standing_out = []
    for pixels in pictures:
        flat = _count_tones(pixels, bar, _FLAT_LEVELS) / area
        covered = (cv2.countNonZero(changed) + _count_tones(pixels, unchanged, _NEAR_LEVELS)) / area
        around = _count_tones(pixels, beside, _FLAT_LEVELS) / (cv2.countNonZero(beside) + 1)
        standing_out.append(
            np.where((flat >= _MIN_FLAT_SHARE) & (covered >= _MIN_COVERED_SHARE), flat - around, -1).max()
        )
    if max(standing_out) < 0:
        return None
    return Caption(outline(_MARGIN_PX), int(np.argmax(standing_out)))


def _count_tones(pixels: np.ndarray, mask: np.ndarray, levels: int) -> np.ndarray:
    """Return, for each grey level, how many pixels lie in a range of `levels` around it."""
    return np.convolve(cv2.calcHist([pixels], [0], mask, [256], [0, 256]).ravel(), np.ones(levels), "same")
