"""Ways to spoil an RGB picture. Each takes its strength, the picture and a random generator, and moves no box."""

import cv2
import numpy as np
from numpy.random import Generator

_DISPLAY_GAMMA = 2.2
_FULL_WELL_ELECTRONS, _READ_NOISE_ELECTRONS = 1000, 2  # A small, cheap sensor.
_FOG_GREY = 220


def salt_and_pepper(share: float, picture: np.ndarray, rng: Generator) -> np.ndarray:
    pixels = picture.reshape(-1, 3).copy()
    hit = rng.choice(len(pixels), round(share * len(pixels)), replace=False)
    pixels[hit[::2]], pixels[hit[1::2]] = 255, 0
    return pixels.reshape(picture.shape)


def cutout(count: int, share: float, picture: np.ndarray, rng: Generator) -> np.ndarray:
    covered = picture.copy()
    # Patches have the picture's shape, so that their area holds on a long, thin picture too.
    sides = np.round(np.array(picture.shape[:2]) * share**0.5).astype(int)
    for top, left in rng.integers(picture.shape[:2] - sides + 1, size=(count, 2)):
        covered[top : top + sides[0], left : left + sides[1]] = 0
    return covered


def blur(kernel_px: int, picture: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.GaussianBlur(picture, (kernel_px, kernel_px), sigmaX=0)


def gamma(power: float, picture: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.LUT(picture, np.rint((np.arange(256) / 255) ** power * 255).astype(np.uint8))


def shrink(interpolation: int, picture: np.ndarray, rng: Generator) -> np.ndarray:
    height, width = picture.shape[:2]
    half = cv2.resize(picture, (max(1, width // 2), max(1, height // 2)), interpolation=cv2.INTER_AREA)
    return cv2.resize(half, (width, height), interpolation=interpolation)


def motion_blur(length_px: int, picture: np.ndarray, rng: Generator) -> np.ndarray:
    """Average along a line of random direction, centred on each pixel."""
    angle, reach = rng.uniform(0, np.pi), length_px // 2
    steps = np.rint(np.outer([np.sin(angle), np.cos(angle)], np.arange(-reach, reach + 1))).astype(int) + reach
    kernel = np.zeros((length_px, length_px), np.float32)
    np.add.at(kernel, tuple(steps), 1 / length_px)
    return cv2.filter2D(picture, -1, kernel)


def defocus(radius_px: int, picture: np.ndarray, rng: Generator) -> np.ndarray:
    rows, columns = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    disc = rows**2 + columns**2 <= radius_px**2
    return cv2.filter2D(picture, -1, disc / disc.sum())


def jpeg(quality: int, picture: np.ndarray, rng: Generator) -> np.ndarray:
    encoded = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)


def low_light(share_of_light: float, picture: np.ndarray, rng: Generator) -> np.ndarray:
    """Add the shot and read noise of a camera that gets less light and turns up its gain to make up for it."""
    white = _FULL_WELL_ELECTRONS * share_of_light
    electrons = cv2.LUT(picture, ((np.arange(256) / 255) ** _DISPLAY_GAMMA * white).astype(np.float32))
    electrons += np.sqrt(electrons + _READ_NOISE_ELECTRONS**2) * rng.standard_normal(picture.shape, np.float32)
    return np.rint((electrons / white).clip(0, 1) ** (1 / _DISPLAY_GAMMA) * 255).astype(np.uint8)


def fog(density: float, picture: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.LUT(picture, np.rint(np.arange(256) * (1 - density) + _FOG_GREY * density).astype(np.uint8))
