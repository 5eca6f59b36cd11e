"""How much of their fine detail two aligned images share."""

from typing import NamedTuple

import cv2
import numpy as np

_BLOCK_PX = 16
_MIN_BLOCK_FILL = 0.3
_MIN_DETAIL_ENERGY = 1.0  # In grey levels squared; JPEG noise on a flat wall stays below it.
_MATCHING = 0.8
_EXACT = 0.96
_SAME_TONE = 12
_FLAT_LEVELS = 25
_SILHOUETTE_PX = (60, 13_000)  # Over half of the view, the dark is the ground.
_OUTLINE_PX = 11
_MAX_SILHOUETTE_CORNERS = 24
_CHANCE_DETAIL = 0.02  # In grey levels squared: what two smooth gradients share by running the same way.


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


def _detail(pixels: np.ndarray) -> np.ndarray:
    return pixels - cv2.blur(pixels, (7, 7))


def tone_shares(pixels: np.ndarray, mask: np.ndarray | None, levels: int) -> np.ndarray:
    """Return, for each grey level, the share of pixels that lie in a range of `levels` around it."""
    counts = cv2.calcHist([pixels], [0], mask, [256], [0, 256]).ravel()
    return np.convolve(counts, np.ones(levels), "same") / max(counts.sum(), 1)


def is_cut_out(view: np.ndarray) -> bool:
    """Whether this is an object on a plain ground, whose outline says nothing of where it was photographed."""
    shares = tone_shares(view, None, 5)
    return bool(shares.max() > 0.3 or shares[245:].max() > 0.1)


def share_only_a_silhouette(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> bool:
    """Whether two images show one simple dark shape and nothing else in common, as drawings from one stencil do."""
    darkest = [cv2.inRange(pixels, 0, cv2.minMaxLoc(pixels, mask)[0] + _FLAT_LEVELS) for pixels in (first, second)]
    shape = darkest[0] & darkest[1] & mask
    if not _SILHOUETTE_PX[0] < cv2.countNonZero(shape) < _SILHOUETTE_PX[1]:
        return False
    outlines = cv2.findContours(shape, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    if sum(len(cv2.approxPolyDP(outline, 2, True)) for outline in outlines) > _MAX_SILHOUETTE_CORNERS:
        return False
    # Smoothing lightens thin parts, such as a drill's bit. They belong to the shape, but a dark ground does not.
    paler = cv2.inRange(second, 0, cv2.mean(second, mask)[0] - _FLAT_LEVELS) & mask
    if cv2.countNonZero(paler) < 2.5 * cv2.countNonZero(shape):
        shape |= paler
    rest = cv2.subtract(mask, cv2.dilate(shape, None, iterations=_OUTLINE_PX))
    # Clipped, or a tip of the shape that pokes out would outweigh the whole ground.
    a, b = (_detail(pixels)[rest > 0].clip(-1.5, 1.5) for pixels in (first, second))
    return bool((a * b).sum() <= 0.3 * np.sqrt((a * a).sum() * (b * b).sum()) + _CHANCE_DETAIL * len(a))


def measure_likeness(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> Likeness:
    weight = (mask > 0).astype(np.float32)
    a, b = (_detail(pixels) * weight for pixels in (first, second))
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
