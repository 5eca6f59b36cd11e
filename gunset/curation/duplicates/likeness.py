"""How much of their fine detail two aligned pictures share."""

from typing import NamedTuple

import cv2
import numpy as np

_BLOCK_PX = 16
_MIN_BLOCK_FILL = 0.3
_MIN_DETAIL_ENERGY = 1.0  # In grey levels squared; JPEG noise on a flat wall stays below it.
_MATCHING = 0.8
_EXACT = 0.96
_SAME_TONE = 12


class Likeness(NamedTuple):
    """The correlation of fine detail, and counts among the view's 100 blocks.

    `matching` blocks correlate, as the outlines of two revolvers do. `steady` ones also keep their brightness, and
    `exact` ones correlate as only one photograph does.
    """

    correlation: float
    textured: int
    matching: int
    steady: int
    exact: int


def measure_likeness(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> Likeness:
    weight = (mask > 0).astype(np.float32)
    a, b = ((pixels - cv2.blur(pixels, (7, 7))) * weight for pixels in (first, second))
    blocks = (len(mask) // _BLOCK_PX,) * 2
    ab, aa, bb, gap, fill = (
        cv2.resize(values, blocks, interpolation=cv2.INTER_AREA)
        for values in (a * b, a * a, b * b, cv2.absdiff(first, second) * weight, weight)
    )
    textured = (fill > _MIN_BLOCK_FILL) & (np.maximum(aa, bb) > fill * _MIN_DETAIL_ENERGY)
    correlations = textured * ab / np.sqrt(aa * bb + 1e-6)
    matching = correlations > _MATCHING
    counted = textured, matching, matching & (gap < fill * _SAME_TONE), correlations > _EXACT
    return Likeness(float(ab.sum() / np.sqrt(aa.sum() * bb.sum() + 1e-6)), *(int(np.count_nonzero(c)) for c in counted))
