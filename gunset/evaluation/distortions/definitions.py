"""Distortions, each defined once for every device in the few operations of a canvas. None moves a box."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.random import Generator

_DISPLAY_GAMMA = 2.2
_FULL_WELL_ELECTRONS, _READ_NOISE_ELECTRONS = 1000, 2  # A small, cheap sensor.
_FOG_GREY = 220


class Canvas(Protocol):
    """RGB bytes of one image, or of a batch of one size. An operation replaces `pixels`, and leaves the old alone."""

    pixels: Any

    @property
    def height(self) -> int:
        return self.pixels.shape[-3]

    @property
    def width(self) -> int:
        return self.pixels.shape[-2]

    def draw(self, sample: Callable[[Generator], np.ndarray]) -> np.ndarray:
        """Return a sample from the image's own generator. For a batch, these are stacked."""

    def paint(self, places: np.ndarray, grey: int) -> None:
        """`places` count pixels row by row."""

    def black_out(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Each has a row and a column for each patch."""

    def look_up(self, table: np.ndarray) -> None: ...

    def resize(self, width: int, height: int, interpolation: int) -> None: ...

    def blur(self, kernel_px: int) -> None: ...

    def filter(self, kernel: np.ndarray) -> None: ...


class ArrayCanvas(Canvas):
    """One image, in OpenCV."""

    def __init__(self, pixels: np.ndarray, seed: Sequence[int]) -> None:
        self.pixels, self._seed = pixels, seed

    @cached_property
    def _rng(self) -> Generator:
        return np.random.default_rng(self._seed)

    def draw(self, sample: Callable[[Generator], np.ndarray]) -> np.ndarray:
        return sample(self._rng)

    def paint(self, places: np.ndarray, grey: int) -> None:
        self.pixels = self.pixels.copy()
        self.pixels.reshape(-1, 3)[places] = grey

    def black_out(self, starts: np.ndarray, ends: np.ndarray) -> None:
        self.pixels = self.pixels.copy()
        for (top, left), (bottom, right) in zip(starts, ends, strict=True):
            self.pixels[top:bottom, left:right] = 0

    def look_up(self, table: np.ndarray) -> None:
        self.pixels = cv2.LUT(self.pixels, table)

    def resize(self, width: int, height: int, interpolation: int) -> None:
        self.pixels = cv2.resize(self.pixels, (width, height), interpolation=interpolation)

    def blur(self, kernel_px: int) -> None:
        self.pixels = cv2.GaussianBlur(self.pixels, (kernel_px, kernel_px), sigmaX=0)

    def filter(self, kernel: np.ndarray) -> None:
        self.pixels = cv2.filter2D(self.pixels, -1, kernel)


def salt_and_pepper(share: float, canvas: Canvas) -> None:
    count = canvas.width * canvas.height
    hit = canvas.draw(lambda rng: rng.choice(count, round(share * count), replace=False))
    canvas.paint(hit[..., ::2], 255)
    canvas.paint(hit[..., 1::2], 0)


def cutout(count: int, share: float, canvas: Canvas) -> None:
    # Patches have the image's shape, so that their area holds on a long, thin image too.
    shape = np.array([canvas.height, canvas.width])
    sides = np.round(shape * share**0.5).astype(int)
    starts = canvas.draw(lambda rng: rng.integers(shape - sides + 1, size=(count, 2)))
    canvas.black_out(starts, starts + sides)


def blur(kernel_px: int, canvas: Canvas) -> None:
    canvas.blur(kernel_px)


def gamma(power: float, canvas: Canvas) -> None:
    canvas.look_up(np.rint((np.arange(256) / 255) ** power * 255).astype(np.uint8))


def shrink(interpolation: int, canvas: Canvas) -> None:
    width, height = canvas.width, canvas.height
    canvas.resize(max(1, width // 2), max(1, height // 2), cv2.INTER_AREA)
    canvas.resize(width, height, interpolation)


def motion_blur(length_px: int, canvas: Canvas) -> None:
    """Average along a line of random direction, centred on each pixel."""

    def line(rng: Generator) -> np.ndarray:
        angle, reach = rng.uniform(0, np.pi), length_px // 2
        steps = np.rint(np.outer([np.sin(angle), np.cos(angle)], np.arange(-reach, reach + 1))).astype(int) + reach
        kernel = np.zeros((length_px, length_px), np.float32)
        np.add.at(kernel, tuple(steps), 1 / length_px)
        return kernel

    canvas.filter(canvas.draw(line))


def defocus(radius_px: int, canvas: Canvas) -> None:
    rows, columns = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    disc = rows**2 + columns**2 <= radius_px**2
    canvas.filter(disc / disc.sum())


def fog(density: float, canvas: Canvas) -> None:
    canvas.look_up(np.rint(np.arange(256) * (1 - density) + _FOG_GREY * density).astype(np.uint8))


def jpeg(quality: int, canvas: ArrayCanvas) -> None:
    bgr = cv2.cvtColor(canvas.pixels, cv2.COLOR_RGB2BGR)
    canvas.pixels = cv2.imdecode(
        cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR_RGB
    )


def low_light(share_of_light: float, canvas: ArrayCanvas) -> None:
    """Add the shot and read noise of a camera that gets less light and turns up its gain to make up for it."""
    white = _FULL_WELL_ELECTRONS * share_of_light
    electrons = cv2.LUT(canvas.pixels, ((np.arange(256) / 255) ** _DISPLAY_GAMMA * white).astype(np.float32))
    noise = canvas.draw(lambda rng: rng.standard_normal(electrons.shape, np.float32))
    electrons += np.sqrt(electrons + _READ_NOISE_ELECTRONS**2) * noise
    canvas.pixels = np.rint((electrons / white).clip(0, 1) ** (1 / _DISPLAY_GAMMA) * 255).astype(np.uint8)


# One needs libjpeg. The other's noise is drawn on the host, and has four times the bytes of its result.
HOST_ONLY = (jpeg, low_light)
