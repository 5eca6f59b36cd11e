"""Which of two copies is nearer the original. Scores are positive where it is the first."""

import math

import cv2
import numpy as np

from gunset.core.images import load_image
from gunset.curation.duplicates.align import Overlay
from gunset.curation.duplicates.describe import Features
from gunset.curation.duplicates.differences import Caption, Differences
from gunset.curation.duplicates.geometry import area_ratio, move

DECISIVE = 0.6
_SPECTRUM_SIDE = 96
_MAX_ENLARGEMENT = 6


def score_visible_edits(overlay: Overlay, differences: Differences, caption: Caption | None) -> float:
    """Weigh cropping, captions, padding, blur and noise; a caption counts as much as losing an eighth of the scene."""
    score = 0.7 * (overlay.padded[1] - overlay.padded[0])
    score += 3 * _beyond(differences.blur, 0.2) + 2 * _beyond(differences.grain, 1.1)
    if caption:
        return score + (2 if caption.owner else -2)
    return score + 20 * _beyond(overlay.shown[1] - overlay.shown[0], 0.02)


def score_resolution(paths: tuple[str, str], images: tuple[Features, Features], between_files: np.ndarray) -> float:
    """Prefer true proportions, then finer pixels unless they came from enlarging, then lighter compression."""
    squares = [width == height for width, height in (image.size for image in images)]
    if squares[0] != squares[1] and np.linalg.cond(between_files[:2, :2]) > 1.1:
        return 0.5 if squares[1] else -0.5  # It was squashed to fit a network's input.
    finer = -math.log(area_ratio(between_files))
    if abs(finer) < 0.1:
        return 0.1 * math.log(images[0].file_bytes / images[1].file_bytes)
    if finer > 0:
        enlarged = _is_enlarged(paths[::-1], images[1], np.linalg.inv(between_files))
    else:
        enlarged = _is_enlarged(paths, images[0], between_files)
    return 0.5 * (-finer if enlarged else finer)


def _beyond(value: float, slack: float) -> float:
    return math.copysign(max(abs(value) - slack, 0), value)


def _is_enlarged(paths: tuple[str, str], smaller: Features, to_larger: np.ndarray) -> bool:
    """Whether the second image was made by enlarging the first, rather than the first by shrinking the second.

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
        patch = cv2.getRectSubPix(load_image(path, grey=True), size, middle.tolist(), patchType=cv2.CV_32F)
        spectrum = np.abs(cv2.dct(patch))[:side, :side]
        waves = np.maximum.outer(*map(np.arange, spectrum.shape)) / side
        fine, coarse = spectrum[(waves > 0.5) & (waves < 0.9)], spectrum[(waves > 0.05) & (waves < 0.25)]
        sharpness.append(np.linalg.norm(fine) / (np.linalg.norm(coarse) + 1))
    return bool(sharpness[1] < sharpness[0])
