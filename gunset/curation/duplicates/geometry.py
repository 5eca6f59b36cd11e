"""Affine maps, each a 3×3 matrix that acts on pixel centres, and resampling by them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np


def stretch(source: Sequence[float], target: Sequence[float]) -> np.ndarray:
    """Return the map from an image of one (width, height) to the same image resized to another."""
    x, y = target[0] / source[0], target[1] / source[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def shift(x: float, y: float) -> np.ndarray:
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def square(affine: np.ndarray) -> np.ndarray:
    """Return one of OpenCV's 2×3 matrices as a 3×3 one."""
    return np.concatenate([affine, [[0, 0, 1]]])


def move(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return (points @ affine[:2, :2].T + affine[:2, 2]).astype(np.float32)


def area_ratio(affine: np.ndarray) -> float:
    return abs(float(affine[0, 0] * affine[1, 1] - affine[0, 1] * affine[1, 0]))


def frame_corners(width: int, height: int) -> np.ndarray:
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) - 0.5


def polygon_mask(polygon: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return 255 inside the convex polygon and 0 elsewhere."""
    mask = np.zeros(shape, np.uint8)
    cv2.fillConvexPoly(mask, np.rint(polygon).astype(np.int32), 255)
    return mask


def shrink(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize without aliasing, several times as fast as INTER_AREA does at an uneven ratio."""
    while pixels.shape[1] > 2 * size[0] or pixels.shape[0] > 2 * size[1]:
        halved = [
            side // 2 if side > 2 * wanted else side for side, wanted in zip(pixels.shape[1::-1], size, strict=True)
        ]
        pixels = cv2.resize(pixels, halved, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


def warp(pixels: np.ndarray, affine: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the image of `size` that `affine` maps `pixels` to, without aliasing where it shrinks them."""
    while True:
        steps = [1 / math.hypot(*affine[:2, axis]) for axis in (0, 1)]
        if max(steps) < 4:
            break
        before = pixels.shape[1::-1]
        halved = [(side + 1) // 2 if step >= 4 else side for side, step in zip(before, steps, strict=True)]
        pixels, affine = cv2.resize(pixels, halved), affine @ stretch(halved, before)
    if max(steps) > 1.1:
        sigmas = [0.5 * math.sqrt(max(step**2 - 1, 0.01)) for step in steps]
        pixels = cv2.GaussianBlur(
            pixels, [2 * math.ceil(2 * s) + 1 for s in sigmas], sigmaX=sigmas[0], sigmaY=sigmas[1]
        )
    return cv2.warpAffine(pixels, affine[:2], size, borderMode=cv2.BORDER_REPLICATE)


@contextmanager
def one_opencv_thread() -> Iterator[None]:
    threads = cv2.getNumThreads()
    if threads == 1:
        yield
        return
    cv2.setNumThreads(1)  # On images this small, OpenCV's threads mostly spin.
    try:
        yield
    finally:
        cv2.setNumThreads(threads)
