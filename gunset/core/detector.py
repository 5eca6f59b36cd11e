"""What every model is to the rest of gunset."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class Detector(Protocol):
    classes: list[str]
    size_px: int
    batch: int  # How many images at once keep it busy.
    parameters: int
    runs_on: str  # The runtime and the hardware, for reports.
    trained_under: list[str]  # The suites of distortions that it has seen.
    distorts_on_device: bool

    def detect(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return rows of `x1, y1, x2, y2, score, class index` for each RGB image, in its own pixels.

        Several threads call it at once.
        """
        ...
