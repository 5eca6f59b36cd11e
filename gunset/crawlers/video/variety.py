"""Leaving out frames that show nothing new."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

_PREVIEW_SIDE_PX = 320
_COARSEST_CELL_PX = 4
# Out of 255, over 8×8 pixels. Noise and compression stay below this on a fixed camera.
_CHANGED_LEVELS = 14
_SIGNATURE_SIZE = (32, 18)


def preview(image: Image.Image) -> Image.Image:
    """Return a small copy, in which sensor noise has averaged out but a distant gun has not."""
    return image.reduce(min(_COARSEST_CELL_PX, max(1, max(image.size) // _PREVIEW_SIDE_PX)))


def has_changed(before: Image.Image, after: Image.Image) -> bool:
    """Whether any spot of two previews differs. A mean over the frame would miss a small object."""
    if before.size != after.size:
        return True
    difference = np.asarray(after, dtype=np.int16) - np.asarray(before, dtype=np.int16)
    rows = difference[1:] + difference[:-1]
    return bool(np.abs(rows[:, 1:] + rows[:, :-1]).max(initial=0) > 4 * _CHANGED_LEVELS)


def signature(small: Image.Image) -> np.ndarray:
    return np.asarray(small.resize(_SIGNATURE_SIZE, Image.Resampling.BOX))


def most_varied(signatures: Sequence[np.ndarray], count: int) -> list[int]:
    """Return the indices of `count` frames, each in turn the least like any that is already chosen."""
    if len(signatures) <= count:
        return list(range(len(signatures)))
    points = np.array(signatures, dtype=np.float32).reshape(len(signatures), -1)
    # Fades and flashes are unlike everything, and show nothing: they are chosen last.
    is_blank = np.array(signatures).std(axis=(1, 2)).max(axis=1) < 1
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    chosen = [int(np.where(is_blank, np.inf, distances).argmin())]
    nearest = np.where(is_blank, -1, np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, np.linalg.norm(points - points[chosen[-1]], axis=1))
        nearest[chosen[-1]] = -2
        chosen.append(int(nearest.argmax()))
    return sorted(chosen)
