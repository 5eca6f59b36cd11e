"""Finding the affine map that lays one image over another."""

import cv2
import numpy as np

from gunset.curation.duplicates.geometry import area_ratio, shrink, square
from gunset.curation.duplicates.keypoints import MIRROR_BITS, implied_poses, places

_MAX_MATCH_BITS = 18
_MATCHES = 48
_MIN_INLIERS = 5
_MAX_STRETCH = 4
_MAX_AREA_RATIO = 12
_MIN_THUMBNAIL_CORRELATION = 0.8
_TRACKED_POINTS = 48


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
