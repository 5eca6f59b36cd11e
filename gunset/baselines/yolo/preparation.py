"""The distortions paper's treatment of images: equalisation, the letterbox, and five fixed augmentations."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gunset.evaluation.distortions.conditions import PAPER_SIZE_PX, resize, size_with_longer_side

PADDING_GREY = 114  # Ultralytics' own, in training and in use.
_CLIP_LIMIT, _TILES = 2.0, (8, 8)
_LEAST_SIDE_PX = 2


class Preparation(NamedTuple):
    """What a model's images get, in training and in use alike. Its weights carry this."""

    equalise: bool = False
    letterbox: bool = False


def shrink_and_equalise(image: np.ndarray, side_px: int, preparation: Preparation) -> np.ndarray:
    image = resize(image, size_with_longer_side(image.shape[1], image.shape[0], side_px))
    if not preparation.equalise:
        return image
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(_CLIP_LIMIT, _TILES).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def centre_on(canvas: np.ndarray, image: np.ndarray) -> tuple[int, int]:
    """Paste the image in the middle of the canvas, and return its left and top margins."""
    top, left = (canvas.shape[0] - image.shape[0]) // 2, (canvas.shape[1] - image.shape[1]) // 2
    canvas[top : top + image.shape[0], left : left + image.shape[1]] = image
    return left, top


def augmentations(width: int, height: int) -> list[np.ndarray]:
    """Return the five as matrices, each from a point of an image to its place in a copy of the same size."""
    mirror, flip = np.diag([-1.0, 1, 1]), np.diag([1.0, -1, 1])
    step = max(width, height) / PAPER_SIZE_PX
    moves = [mirror @ _turn(45), flip, _turn(25), _shift(40 * step, 20 * step) @ _turn(90), _turn(45) @ flip]
    return [_shift(width / 2, height / 2) @ move @ _shift(-width / 2, -height / 2) for move in moves]


def move_image(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    # OpenCV counts from the centre of the first pixel, and boxes from its corner.
    by_centres = _shift(-0.5, -0.5) @ matrix @ _shift(0.5, 0.5)
    return cv2.warpAffine(image, by_centres[:2], image.shape[1::-1])


def move_box(box: np.ndarray, matrix: np.ndarray, width: int, height: int) -> np.ndarray | None:
    """Return the corners around what still shows of a box, or None if nothing does."""
    moved = _outline(box) @ matrix[:2, :2].T + matrix[:2, 2]
    area, visible = cv2.intersectConvexConvex(moved.astype(np.float32), _outline(np.array([0, 0, width, height])))
    if not area:
        return None
    least, most = visible.reshape(-1, 2).min(0), visible.reshape(-1, 2).max(0)
    is_cut = not np.allclose([least, most], [moved.min(0), moved.max(0)], atol=0.01)
    return None if is_cut and (most - least).min() < _LEAST_SIDE_PX else np.r_[least, most].clip(0, [width, height] * 2)


def _outline(box: np.ndarray) -> np.ndarray:
    return np.asarray(box, np.float32)[[[0, 1], [2, 1], [2, 3], [0, 3]]]


def _turn(degrees: float) -> np.ndarray:
    """Clockwise, since y runs down."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
