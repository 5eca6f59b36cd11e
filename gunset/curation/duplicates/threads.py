"""Settings of the process that suit thousands of calls on small arrays."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np


@contextmanager
def tuned_for_small_images() -> Iterator[None]:
    # glibc hands freed scratch arrays back to the system, and faulting them in again takes a third of the time.
    # It keeps up to twice the largest block that it has seen freed, so it is shown a large one.
    np.empty(16 << 20, np.uint8)
    threads = cv2.getNumThreads()
    if threads == 1:
        yield
        return
    cv2.setNumThreads(1)  # On images this small, OpenCV's threads mostly spin.
    try:
        yield
    finally:
        cv2.setNumThreads(threads)
