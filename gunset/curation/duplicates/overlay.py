"""One image's view laid exactly over another's, with the region that both show."""

from typing import NamedTuple

import cv2
import numpy as np

from gunset.curation.duplicates.alignment import refine
from gunset.curation.duplicates.features import VIEW_SIDE, Features
from gunset.curation.duplicates.geometry import area_ratio, frame_corners, move, polygon_mask, warp
from gunset.curation.duplicates.keypoints import places

_INSET_PX = 4  # Keeps the edge of the padding, which unrelated images share, out of the comparison.
_MIN_SHARED_PX = 600
_REFINEMENTS = 2
_SMOOTHING_PX = 1.1
_FILL_TOLERANCE = 8
_MIN_BACKGROUND_SHARE = 0.6
_SIZE = (VIEW_SIDE, VIEW_SIDE)
_CORNERS = frame_corners(*_SIZE)


class Overlay(NamedTuple):
    """`affine` maps the upper view to the lower, in whose pixels all else is.

    `edge` is the polygon that both images show, and `shown` the share of each one's content that lies in it.
    """

    affine: np.ndarray
    pixels: tuple[np.ndarray, np.ndarray]
    mask: np.ndarray
    edge: np.ndarray
    shown: tuple[float, float]
    padded: tuple[bool, bool]


def lay_over(
    upper: Features, lower: Features, views: tuple[np.ndarray, np.ndarray], coarse: np.ndarray
) -> Overlay | None:
    """Refine the `coarse` map between two views; None if under it they have next to nothing in common."""
    points = places(lower.keypoints)
    affine, warped = coarse, warp(views[0], coarse, _SIZE)
    for _ in range(_REFINEMENTS):
        mask = _inset(_intersect(move(upper.hull, affine), lower.hull))
        if cv2.countNonZero(mask) < _MIN_SHARED_PX:
            return None
        correction = refine(warped, views[1], points, mask)
        if (moved_px := _reach(correction)) > 0.05:
            affine = correction @ affine
            warped = warp(views[0], affine, _SIZE)
        if moved_px < 3:
            break
    hulls = move(upper.hull, affine), lower.hull
    extents = list(hulls)
    if upper.fill >= 0 and _is_background(upper.fill, hulls[0], surround := move(upper.surround, affine), views[1]):
        extents[0] = surround
    if lower.fill >= 0 and _is_background(lower.fill, lower.hull, lower.surround, warped, extents[0]):
        extents[1] = lower.surround
    shared = _intersect(*extents)
    mask = _inset(shared)
    if _reach(affine) > 0.3:  # Only equal views were smoothed alike at their rims.
        cv2.rectangle(mask, (0, 0), (VIEW_SIDE - 1, VIEW_SIDE - 1), 0, thickness=_INSET_PX)
    if cv2.countNonZero(mask) < _MIN_SHARED_PX:
        return None
    edge = cv2.convexHull(cv2.findContours(shared, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0])
    shown = [min(cv2.countNonZero(polygon_mask(hull, _SIZE) & shared) / cv2.contourArea(hull), 1) for hull in hulls]
    frames = [area_ratio(p.to_view) * p.size[0] * p.size[1] for p in (upper, lower)]
    frames[0] *= area_ratio(affine)
    padded = [cv2.contourArea(extent) < 0.95 * frame for extent, frame in zip(extents, frames, strict=True)]
    # A small image, magnified, has no detail finer than its own pixels to compare.
    magnified = max(area_ratio(affine @ upper.to_view), area_ratio(lower.to_view)) ** 0.5
    sigma = min(max(_SMOOTHING_PX, 0.8 * magnified), 2.5)
    return Overlay(
        affine,
        (smooth(warped, sigma), smooth(views[1], sigma)),
        mask,
        edge.reshape(-1, 2).astype(np.float32),
        (shown[0], shown[1]),
        (padded[0], padded[1]),
    )


def smooth(pixels: np.ndarray, sigma: float = _SMOOTHING_PX) -> np.ndarray:
    return cv2.GaussianBlur(pixels.astype(np.float32), (2 * round(2.5 * sigma) + 1,) * 2, sigma)


def _reach(affine: np.ndarray) -> float:
    """Return the furthest that the map moves a pixel of a view."""
    return float(np.abs(move(_CORNERS, affine) - _CORNERS).max())


def _intersect(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # Not intersectConvexConvex, which goes wrong where two sides nearly coincide, as those of copies do.
    return polygon_mask(first, _SIZE) & polygon_mask(second, _SIZE)


def _inset(mask: np.ndarray) -> np.ndarray:
    return cv2.erode(mask, None, iterations=_INSET_PX)


def _is_background(
    fill: int, hull: np.ndarray, surround: np.ndarray, other: np.ndarray, known: np.ndarray | None = None
) -> bool:
    """Whether the other image mostly has this fill too. Then it is no padding, and what appears on it counts."""
    margin = cv2.subtract(_inset(polygon_mask(surround, _SIZE)), polygon_mask(hull, _SIZE))
    if known is not None:
        margin &= polygon_mask(known, _SIZE)
    alike = cv2.inRange(other, fill - _FILL_TOLERANCE, fill + _FILL_TOLERANCE) & margin
    return cv2.countNonZero(alike) > _MIN_BACKGROUND_SHARE * cv2.countNonZero(margin)
