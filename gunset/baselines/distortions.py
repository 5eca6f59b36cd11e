"""The 17 conditions under which a detector is scored. None of them moves a box."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

PAPER_SIZE_PX = 416
_ENLARGEMENTS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
}


class Condition(NamedTuple):
    family: str
    level: str
    apply: Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _salt_and_pepper(share: float, picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    pixels = picture.reshape(-1, 3).copy()
    hit = rng.choice(len(pixels), round(share * len(pixels)), replace=False)
    pixels[hit[::2]], pixels[hit[1::2]] = 255, 0
    return pixels.reshape(picture.shape)


def _cutout(count: int, share: float, picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    covered = picture.copy()
    # Patches have the picture's shape, so that their area holds on a long, thin picture too.
    sides = np.round(np.array(picture.shape[:2]) * share**0.5).astype(int)
    for top, left in rng.integers(picture.shape[:2] - sides + 1, size=(count, 2)):
        covered[top : top + sides[0], left : left + sides[1]] = 0
    return covered


def _blur(kernel_px: int, picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(picture, (kernel_px, kernel_px), sigmaX=0)


def _gamma(power: float, picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.LUT(picture, np.rint((np.arange(256) / 255) ** power * 255).astype(np.uint8))


def _shrink(interpolation: int, picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = picture.shape[:2]
    half = cv2.resize(picture, (max(1, width // 2), max(1, height // 2)), interpolation=cv2.INTER_AREA)
    return cv2.resize(half, (width, height), interpolation=interpolation)


_DISTORTIONS = [
    *(Condition("salt-and-pepper", f"{share}", partial(_salt_and_pepper, share)) for share in (0.01, 0.02, 0.05)),
    *(Condition("cutout", f"{n}x{30 // n}", partial(_cutout, n, 0.3 / n)) for n in (1, 2, 3)),
    *(Condition("blur", f"{kernel}", partial(_blur, kernel)) for kernel in (3, 9, 13)),
    *(Condition("gamma", f"{power}", partial(_gamma, power)) for power in (1.5, 3, 5)),
    *(Condition("shrink", name, partial(_shrink, method)) for name, method in _ENLARGEMENTS.items()),
]
DISTORTIONS = {f"{condition.family}-{condition.level}": condition for condition in _DISTORTIONS}
CONDITIONS = ("clean", *DISTORTIONS)


def reference_size(model_size_px: int) -> int:
    """Return the longer side at which distortions are applied: the paper's, unless the model looks closer."""
    return max(PAPER_SIZE_PX, model_size_px)


def resize_longer_side(picture: np.ndarray, side_px: int) -> np.ndarray:
    scale = side_px / max(picture.shape[:2])
    if scale == 1:
        return picture
    size = max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)


def distort(picture: np.ndarray, condition: str, sha256: str) -> np.ndarray:
    """Return the picture under a condition. Its checksum is the seed, so every model meets the same noise."""
    if condition == "clean":
        return picture
    rng = np.random.default_rng([int(sha256[:16], 16), zlib.crc32(condition.encode())])
    return DISTORTIONS[condition].apply(picture, rng)
