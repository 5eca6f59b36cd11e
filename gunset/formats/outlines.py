"""The polygons of objects, which pass through gunset beside their boxes.

`Dataset.boxes` has the columns `outline` and `area_share` only if some box has them. Both are fractions of the box, so
they follow it when an image is resized.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gunset.core.boxes import Corners


class Shape(NamedTuple):
    outline: tuple[tuple[float, ...], ...] | None = None
    area_share: float | None = None


def shape_within(box: Corners, pieces: Sequence[np.ndarray], area: float | None) -> Shape:
    """`pieces` are rows of x and y, in pixels."""
    start, sides = np.array(box[:2]), np.subtract(box[2:], box[:2])
    outline = tuple(tuple(((piece - start) / sides).ravel().tolist()) for piece in pieces)
    return Shape(outline or None, None if area is None else area / float(sides.prod()))


def outline_of(box: Any) -> list[np.ndarray]:
    """Return the pieces of a row of `Dataset.boxes`, in pixels."""
    if not isinstance(outline := getattr(box, "outline", None), tuple):
        return []
    return [np.reshape(piece, (-1, 2)) * (box.x2 - box.x1, box.y2 - box.y1) + (box.x1, box.y1) for piece in outline]


def area_of(box: Any) -> float:
    share = getattr(box, "area_share", None)
    return (box.x2 - box.x1) * (box.y2 - box.y1) * (1 if share is None or np.isnan(share) else share)


def as_one_polygon(box: Any) -> np.ndarray | None:
    """Join the pieces by lines of no width. Return None unless the polygon gives the box back, to 2 px."""
    if not (pieces := outline_of(box)):
        return None
    if len(pieces) > 1:
        pieces = [*(np.vstack([piece, piece[:1]]) for piece in pieces), *(piece[:1] for piece in pieces[-2:0:-1])]
    points = np.vstack(pieces)
    low, high, corners = points.min(axis=0), points.max(axis=0), np.array([[box.x1, box.y1], [box.x2, box.y2]])
    if np.abs([low, high] - corners).max() > 2 or (high <= low).any():
        return None
    return corners[0] + (points - low) / (high - low) * (corners[1] - corners[0])
