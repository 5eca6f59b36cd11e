"""Laying one image exactly over another: the affine map, the region that both show, and how their frames lie."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np

from gunset.curation.duplicates.describe import VIEW_SIDE, Features
from gunset.curation.duplicates.geometry import (
    area_ratio,
    frame_corners,
    move,
    polygon_mask,
    shift,
    shrink,
    square,
    stretch,
    warp,
)
from gunset.curation.duplicates.keypoints import MIRROR_BITS, implied_poses, places

_MAX_MATCH_BITS = 18
_MATCHES = 48
_MIN_INLIERS = 5
_MAX_STRETCH = 4
_MAX_AREA_RATIO = 12
_MIN_THUMBNAIL_CORRELATION = 0.8
_TRACKED_POINTS = 48

_INSET_PX = 4  # Keeps the edge of the padding, which unrelated images share, out of the comparison.
_MIN_SHARED_PX = 600
_REFINEMENTS = 2
_SMOOTHING_PX = 1.1
_FILL_TOLERANCE = 8
_MIN_BACKGROUND_SHARE = 0.6
_SIZE = (VIEW_SIDE, VIEW_SIDE)
_CORNERS = frame_corners(*_SIZE)

_UNIT_CORNERS = frame_corners(1, 1) + 0.5
_SHAKE = 0.03  # Of a side: what a camera on a stand, or a loose alignment, moves by.
_SAME = 0.02
_MIN_PAN = 0.002
_MIN_TURN_RADIANS = 0.15


def align_keypoints(source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Return the map on which most matching keypoints agree, if enough do."""
    if min(len(source), len(target)) < _MIN_INLIERS:
        return None
    codes = target["code"]
    distances = np.bitwise_count(source["code"][:, None] ^ np.concatenate([codes, codes ^ MIRROR_BITS]))
    nearest, bits = distances.argmin(axis=1), distances.min(axis=1)
    best = np.argsort(bits, kind="stable")[: min(_MATCHES, np.count_nonzero(bits <= _MAX_MATCH_BITS))]
    if len(best) < _MIN_INLIERS:
        return None
    source, target = source[best], target[nearest[best] % len(codes)]
    flipped = source["mirrored"] ^ target["mirrored"] ^ (nearest[best] >= len(codes))
    start, end, turn = implied_poses(source, target, flipped)
    # Each match predicts where the others land. Weeding by that first lets RANSAC succeed in few tries.
    reach = (start - start[:, None]) * turn[:, None]
    supports = np.abs(end - end[:, None] - reach) < 4 + 0.35 * np.abs(reach)
    supports &= (flipped == flipped[:, None]) & (np.abs(turn - turn[:, None]) < 0.6 * np.abs(turn[:, None]))
    agreed = supports[supports.sum(axis=1).argmax()]
    if agreed.sum() < _MIN_INLIERS:
        return None
    return _fit(places(source[agreed]), places(target[agreed]), tolerance_px=3)


def align_frames(source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Return the quarter turn or mirroring under which two square images look alike as wholes, if there is one."""
    ours, theirs = (shrink(view, (16, 16)).astype(np.float32) for view in (source, target))
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    poses = [(swap, x, y) for swap in (False, True) for x in (1, -1) for y in (1, -1)]
    products = [float(((ours.T if swap else ours)[::y, ::x] * theirs).sum()) for swap, x, y in poses]
    if max(products) <= _MIN_THUMBNAIL_CORRELATION * np.linalg.norm(ours) * np.linalg.norm(theirs):
        return None
    swap, x, y = poses[int(np.argmax(products))]
    last = len(source) - 1
    return np.array([[x, 0, last * (x < 0)], [0, y, last * (y < 0)], [0, 0, 1.0]])[:, [1, 0, 2] if swap else [0, 1, 2]]


def refine(warped: np.ndarray, target: np.ndarray, points: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the small map that brings `warped` to a fraction of a pixel of `target`, by tracking `points` of it."""
    columns, rows = np.rint(points).astype(int).clip(0, len(mask) - 1).T
    points = points[mask[rows, columns] > 0][:_TRACKED_POINTS]
    if len(points) < _MIN_INLIERS:
        return np.eye(3)
    # Tracking assumes equal brightness, so both are reduced to their detail, at equal contrast.
    details = []
    for pixels in (target, warped):
        detail = cv2.subtract(cv2.GaussianBlur(pixels, (5, 5), 0), cv2.blur(pixels, (11, 11)), dtype=cv2.CV_16S)
        gain = 16 * cv2.countNonZero(mask) / (cv2.norm(detail, cv2.NORM_L1, mask) + 1)
        details.append(cv2.convertScaleAbs(detail, alpha=gain / 2, beta=128))
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.03)
    tracked, found, _ = cv2.calcOpticalFlowPyrLK(*details, points, None, winSize=(16, 16), maxLevel=0, criteria=stop)
    found = found.ravel() > 0
    correction = _fit(tracked[found], points[found], tolerance_px=0.6)
    return np.eye(3) if correction is None else correction


def _fit(source: np.ndarray, target: np.ndarray, tolerance_px: float) -> np.ndarray | None:
    if len(source) < _MIN_INLIERS:
        return None
    affine, inliers = cv2.estimateAffine2D(
        source, target, ransacReprojThreshold=tolerance_px, maxIters=100, refineIters=2
    )
    if affine is None or inliers.sum() < _MIN_INLIERS or not 1 / _MAX_AREA_RATIO < area_ratio(affine) < _MAX_AREA_RATIO:
        return None
    if (affine[:, :2] ** 2).sum() > (_MAX_STRETCH + 1 / _MAX_STRETCH) * area_ratio(affine):
        return None
    return square(affine)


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


class Pose(NamedTuple):
    """`between_files` is in pixels. `affine` is the same map with each image taken as a unit square."""

    between_files: np.ndarray
    affine: np.ndarray
    same_size: bool
    drift: float

    @classmethod
    def of(cls, first: Features, second: Features, between_views: np.ndarray) -> Self:
        between_files = np.linalg.inv(second.to_view) @ between_views @ first.to_view
        to_units = [shift(0.5, 0.5) @ stretch(image.size, (1, 1)) for image in (first, second)]
        affine = to_units[1] @ between_files @ np.linalg.inv(to_units[0])
        drift = float(np.abs(move(_UNIT_CORNERS, affine) - _UNIT_CORNERS).max())
        return cls(between_files, affine, first.size == second.size, drift)

    @property
    def is_fixed(self) -> bool:
        return self.drift < _SHAKE

    @property
    def is_same_frame(self) -> bool:
        return self.same_size and self.drift < _SAME

    @property
    def is_whole(self) -> bool:
        """Whether the frames coincide, perhaps after a quarter turn or a mirroring."""
        return bool(np.abs(self.affine - np.rint(self.affine)).max() < _SHAKE)

    @property
    def is_panned(self) -> bool:
        """Whether each shows a strip that the other does not, as frames of a moving camera do."""
        unscaled = np.abs(self.affine[:2, :2] - np.eye(2)).max() < _SHAKE
        centre = _UNIT_CORNERS.mean(axis=0)
        return bool(self.same_size and unscaled and np.abs(move(centre, self.affine) - centre).max() > _MIN_PAN)

    @property
    def is_turned(self) -> bool:
        return is_turning(self.affine)


def is_turning(affine: np.ndarray) -> bool:
    """Whether the map rotates or mirrors."""
    (a, b), (c, d) = affine[:2, :2]
    return bool(a * d < b * c or abs(math.atan2(c - b, a + d)) > _MIN_TURN_RADIANS)
