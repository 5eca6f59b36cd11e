"""The two questions about a pair of copies that need the files themselves, since a view is too coarse."""

import math

import cv2
import numpy as np

from gunset.core.pictures import load_picture
from gunset.curation.duplicates.differences import find_differences
from gunset.curation.duplicates.features import VIEW_SIDE, Features
from gunset.curation.duplicates.geometry import move, stretch, warp
from gunset.curation.duplicates.overlay import smooth

_MAX_VIEW_STEP = 4.5  # File pixels to a view pixel, at which an object of 18 px still spans four.
_CLOSE_STEP = 2.5
_MAX_ZOOM = 6
_SPECTRUM_SIDE = 96
_MAX_ENLARGEMENT = 6


def differs_up_close(
    paths: tuple[str, str], pictures: tuple[Features, Features], affine: np.ndarray, mask: np.ndarray, tolerance: float
) -> bool:
    """Whether two large pictures differ inside `mask` in something too small for their views to show."""
    to_views = affine @ pictures[0].to_view, pictures[1].to_view
    steps = [float(np.hypot(*np.linalg.inv(to_view)[:2, :2]).max()) for to_view in to_views]
    # The larger picture decides: if the smaller cannot show a gun that the larger does, they are not the same.
    if min(steps) <= _MAX_VIEW_STEP:
        return False
    size = (VIEW_SIDE * min(math.ceil(min(steps) / _CLOSE_STEP), _MAX_ZOOM),) * 2
    pixels = []
    for path, picture, to_view in zip(paths, pictures, to_views, strict=True):
        to_close = stretch(mask.shape, size) @ to_view
        needed = min(picture.size) * np.hypot(*to_close[:2, :2]).max()
        grey = load_picture(path, grey=True, min_side_px=math.ceil(needed))
        pixels.append(smooth(warp(grey, to_close @ stretch(grey.shape[::-1], picture.size), size)))
    close_mask = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)
    return bool(find_differences(pixels[0], pixels[1], close_mask, tolerance).differs.any())


def is_enlarged(paths: tuple[str, str], smaller: Features, to_larger: np.ndarray) -> bool:
    """Whether the second picture was made by enlarging the first, rather than the first by shrinking the second.

    Resampling either way weakens the finest detail that the smaller can hold, so the original has more of it.
    """
    centre = move(smaller.hull.mean(axis=0), np.linalg.inv(smaller.to_view))
    stretches = np.hypot(*to_larger[:2, :2].T)
    side = int(min(_SPECTRUM_SIDE, *smaller.size))
    if side < _SPECTRUM_SIDE // 4 or stretches.min() > _MAX_ENLARGEMENT:
        return False
    sharpness = []
    for path, middle, scales in zip(paths, (centre, move(centre, to_larger)), (np.ones(2), stretches), strict=True):
        size = (2 * np.rint(side * scales / 2)).astype(int).tolist()
        patch = cv2.getRectSubPix(load_picture(path, grey=True), size, middle.tolist(), patchType=cv2.CV_32F)
        spectrum = np.abs(cv2.dct(patch))[:side, :side]
        waves = np.maximum.outer(*map(np.arange, spectrum.shape)) / side
        fine, coarse = spectrum[(waves > 0.5) & (waves < 0.9)], spectrum[(waves > 0.05) & (waves < 0.25)]
        sharpness.append(np.linalg.norm(fine) / (np.linalg.norm(coarse) + 1))
    return bool(sharpness[1] < sharpness[0])
