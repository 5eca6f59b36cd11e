"""The few operations that distortions are made of, so that each has one definition for every device."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.random import Generator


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
