"""Fingerprints for a manifest: the hash that finds an image, and the detail that tells it from the next frame."""

import base64

import cv2
import numpy as np

from gunset.core.fingerprint import fingerprint, fingerprint_pixels
from gunset.core.images import UnreadableImage, load_image

_CELLS = 32  # A 40×20 px pistol in a 720p frame fills about one cell.
_SAME_WITHIN_LEVELS = 10  # Resizing and heavy compression move a cell's mean by up to about 6.


def fingerprints(task: tuple[str, bool]) -> tuple[str, str | None]:
    path, with_detail = task
    if not with_detail:
        return fingerprint(path), None
    grey = _load(path)
    return fingerprint_pixels(grey), base64.urlsafe_b64encode(_cells(grey).tobytes()).decode()


def matches_detail(path: str, detail: str) -> bool:
    try:
        expected = np.frombuffer(base64.urlsafe_b64decode(detail), np.uint8).reshape(_CELLS, _CELLS)
        found = _cells(_load(path))
    except (ValueError, UnreadableImage):
        return False
    return int(cv2.absdiff(found, expected).max()) <= _SAME_WITHIN_LEVELS


def look_the_same(path: str, other: str) -> bool:
    try:
        return matches_detail(path, fingerprints((other, True))[1] or "")
    except UnreadableImage:
        return False


def _load(path: str) -> np.ndarray:
    return load_image(path, grey=True, min_side_px=512)


def _cells(grey: np.ndarray) -> np.ndarray:
    # Enlarging first puts the cells' edges in the same place at every size.
    grey = cv2.resize(grey, (1024, 1024), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(grey, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
