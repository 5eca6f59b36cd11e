"""Spots that can be found again after a crop, turn or mirroring, each with a 64-bit hash of its patch.

The hash is a pHash of the patch, turned upright and unstretched. Mirroring only negates its odd frequencies, so one
set of keypoints serves an image and its mirror image, where ORB needs two.
"""

import cv2
import numpy as np

from gunset.curation.duplicates.geometry import shrink

KEYPOINT = np.dtype([("code", "u8"), ("x", "f2"), ("y", "f2"), ("size", "f2"), ("angle", "f2"), ("mirrored", "?")])

# The levels of the pyramid lie side by side in one atlas, so that each filter is one call.
_LEVEL_SIDES = np.array([112, 90, 72, 58, 46])
_KEYPOINTS_PER_LEVEL = np.array([36, 30, 24, 18, 12])
_GUTTER_PX = 6
_LEFTS = np.r_[0, np.cumsum(_LEVEL_SIDES + 2 * _GUTTER_PX)]
_BLOB_SIGMA = 1.4
_PATCH_RADIUS_PX = 9.0
_PATCH_SIDE = 12
_MAX_LEAN = 0.4  # Undoes a stretch of up to 2.3 to 1.

_STEPS = np.linspace(-_PATCH_RADIUS_PX, _PATCH_RADIUS_PX, _PATCH_SIDE)
_GRID = np.array([np.tile(_STEPS, _PATCH_SIDE), np.repeat(_STEPS, _PATCH_SIDE), np.ones(_PATCH_SIDE**2)], np.float32)
_WINDOW = np.maximum(0, 1 - (_GRID[0] ** 2 + _GRID[1] ** 2) / (1.15 * _PATCH_RADIUS_PX) ** 2)
_CELL_WEIGHTS = np.sqrt(_WINDOW.reshape(_PATCH_SIDE // 2, 2, -1, 2).mean(axis=(1, 3)))

# Turning a patch upright fixes its mean slope, so the hash takes the 64 lowest cosine terms above that.
_TERMS = sorted((f for f in np.ndindex(_PATCH_SIDE, _PATCH_SIDE) if sum(f) > 1), key=lambda f: np.hypot(*f))[:64]
_ACROSS, _DOWN = np.array(_TERMS).T
_WAVES = np.cos(np.outer(np.arange(_PATCH_SIDE), np.arange(_PATCH_SIDE) + 0.5) * np.pi / _PATCH_SIDE, dtype=np.float32)
_IS_ODD = _DOWN % 2 == 1


def _searched_area() -> np.ndarray:
    area = np.zeros((_LEVEL_SIDES[0] + 2 * _GUTTER_PX, _LEFTS[-1]), bool)
    margin = _GUTTER_PX + 3
    for side, left, right in zip(_LEVEL_SIDES, _LEFTS[:-1], _LEFTS[1:], strict=True):
        area[margin : side + 2 * _GUTTER_PX - margin, left + margin : right - margin] = True
    return area


_SLOPES = np.ascontiguousarray((_GRID[:2] * _WINDOW).T)
_SEARCHED = _searched_area()
MIRROR_BITS = np.packbits(_IS_ODD).view("u8")[0]


def find_keypoints(view: np.ndarray) -> np.ndarray:
    """Return up to 120 `KEYPOINT`s of a square grey image."""
    atlas = cv2.GaussianBlur(_lay_out_levels(view).astype(np.float32), (9, 9), _BLOB_SIGMA)
    x, y, levels = _find_blobs(atlas)
    found = np.zeros(len(x), KEYPOINT)
    if not len(found):
        return found
    level = np.ones(len(x), complex)
    lean = _measure_lean(_sample_patches(atlas, x, y, level, 0 * level))
    angle = np.angle((_sample_patches(atlas, x, y, level, lean) @ _SLOPES).view(np.complex64).ravel())
    upright = _sample_patches(atlas, x, y, np.exp(1j * angle), lean).reshape(-1, _PATCH_SIDE, _PATCH_SIDE)
    signs = np.ascontiguousarray((_WAVES @ upright @ _WAVES.T)[:, _DOWN, _ACROSS] > 0)
    size = len(view) / _LEVEL_SIDES[levels]
    # The first term is odd: its sign picks one of the patch's two mirror images.
    found["code"] = np.packbits(signs ^ (signs[:, :1] & _IS_ODD), axis=1).view("u8").ravel()
    found["mirrored"], found["angle"], found["size"] = signs[:, 0], angle, size
    found["x"], found["y"] = ((at - _GUTTER_PX + 0.5) * size - 0.5 for at in (x - _LEFTS[levels], y))
    return found


def places(keypoints: np.ndarray) -> np.ndarray:
    return np.column_stack([keypoints["x"], keypoints["y"]]).astype(np.float32)


def implied_poses(source: np.ndarray, target: np.ndarray, flipped: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return complex `start`, `end` and `turn`: each match says that z goes to `end + turn * (z - start)`.

    Where a match is `flipped`, `start` is in the mirrored source.
    """
    sign = np.where(flipped, np.float32(-1), np.float32(1))
    start = source["x"] + np.complex64(1j) * sign * source["y"]
    end = target["x"] + np.complex64(1j) * target["y"]
    angle = target["angle"] - sign * source["angle"]
    return start, end, (np.cos(angle) + 1j * np.sin(angle)) * target["size"] / source["size"]


def _lay_out_levels(view: np.ndarray) -> np.ndarray:
    height, levels = len(_SEARCHED), []
    for side in _LEVEL_SIDES.tolist():
        margins = _GUTTER_PX, height - side - _GUTTER_PX, _GUTTER_PX, _GUTTER_PX
        levels.append(cv2.copyMakeBorder(shrink(view, (side, side)), *margins, cv2.BORDER_REPLICATE))
    return cv2.hconcat(levels)


def _find_blobs(atlas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the place and level of each level's strongest peaks of the Hessian's determinant, which ignores edges."""
    xx, yy, xy = (cv2.Sobel(atlas, -1, dx, dy) for dx, dy in ((2, 0), (0, 2), (1, 1)))
    response = xx * yy - xy * xy
    spots = np.flatnonzero((response == cv2.dilate(response, np.ones((5, 5), np.uint8))) & (response > 1) & _SEARCHED)
    strength, width = response.ravel(), atlas.shape[1]
    levels = np.searchsorted(_LEFTS, spots % width, "right") - 1
    order = np.lexsort((-strength[spots], levels))
    spots, levels = spots[order], levels[order]
    best = np.arange(len(spots)) - np.searchsorted(levels, levels) < _KEYPOINTS_PER_LEVEL[levels]
    spots = spots[best]

    def between_pixels(step: int) -> np.ndarray:
        before, after = strength[spots - step], strength[spots + step]
        return (after - before) / (2 * (2 * strength[spots] - before - after) + 1e-3)

    return spots % width + between_pixels(1), spots // width + between_pixels(width), levels[best]


def _measure_lean(patches: np.ndarray) -> np.ndarray:
    """Return how each patch is stretched, as a complex number, from the direction that its gradients favour."""
    cells = patches.reshape(-1, _PATCH_SIDE // 2, 2, _PATCH_SIDE // 2, 2)
    falling, rising = cells[:, :, 1, :, 1] - cells[:, :, 0, :, 0], cells[:, :, 0, :, 1] - cells[:, :, 1, :, 0]
    gradients = ((falling + rising + 1j * (falling - rising)) * _CELL_WEIGHTS).reshape(len(patches), -1)
    lengths = np.abs(gradients) + 1e-3
    lean = -(gradients * gradients * (1 / lengths)).sum(axis=1) / lengths.sum(axis=1)
    lean = 0.6 * lean + 0.4 * lean.mean()  # One patch is a noisy witness of a stretch that all share.
    return lean / np.maximum(1, np.abs(lean) / _MAX_LEAN)


def _sample_patches(atlas: np.ndarray, x: np.ndarray, y: np.ndarray, turn: np.ndarray, lean: np.ndarray) -> np.ndarray:
    scale, skew = 1 / np.sqrt(1 - np.abs(lean) ** 2), lean * turn.conj()
    across, down = scale * (turn + skew), 1j * scale * (turn - skew)
    columns = np.array([across.real, down.real, x], np.float32).T @ _GRID
    rows = np.array([across.imag, down.imag, y], np.float32).T @ _GRID
    return cv2.remap(atlas, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
