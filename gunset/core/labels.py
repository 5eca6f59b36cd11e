"""One image's boxes, and telling which boxes of two lists are the same."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gunset.core.boxes import Corners, match_boxes

SAME_OBJECT_IOU = 0.5
ROUNDING_PX = 0.51  # Some formats and tools keep only whole pixels.


class Box(NamedTuple):
    """A row of `Dataset.boxes`. `drawn_as` is the `class_key` of the label that its author gave it."""

    label: str
    x1: float
    y1: float
    x2: float
    y2: float
    crowd: bool = False
    difficult: bool = False
    uncertain: bool = False
    score: float | None = None
    author: str | None = None
    drawn_as: str | None = None

    @property
    def corners(self) -> Corners:
        return self.x1, self.y1, self.x2, self.y2

    def placed(self, x1: float, y1: float, x2: float, y2: float) -> "Box":
        return self._replace(x1=x1, y1=y1, x2=x2, y2=y2)


def status_of(has_boxes: bool, covers_a_class: bool) -> str:
    return "labelled" if has_boxes else "negative" if covers_a_class else "unlabelled"


def unmatched(boxes: list[Box], others: Sequence[Box], min_iou: float = SAME_OBJECT_IOU) -> list[Box]:
    """Return the boxes that are on none of the objects of `others`, whatever their classes."""
    if not boxes or not others:
        return boxes
    matched = {i for i, _, _ in match_boxes(corners_in(boxes), corners_in(others), min_iou)}
    return [box for i, box in enumerate(boxes) if i not in matched]


def unchanged_pairs(
    first: Sequence[Box], second: Sequence[Box], within_px: float = ROUNDING_PX
) -> list[tuple[int, int]]:
    """Pair, one to one, the boxes that have one class and differ only by rounding."""
    if not first or not second:
        return []
    gaps = np.abs(np.array(corners_in(first))[:, None] - corners_in(second)).max(axis=2)
    pairs: dict[int, int] = {}
    taken = set()
    for i, j in np.argwhere(gaps <= within_px).tolist():
        if i not in pairs and j not in taken and first[i].label == second[j].label:
            pairs[i] = j
            taken.add(j)
    return list(pairs.items())


def are_the_same(first: Sequence[Box], second: Sequence[Box], within_px: float = ROUNDING_PX) -> bool:
    return len(first) == len(second) == len(unchanged_pairs(first, second, within_px))


def of_class(boxes: Iterable[Box], name: str) -> list[Box]:
    return [box for box in boxes if box.label == name]


def join_names(names: Collection[str]) -> str:
    return "|".join(names)


def split_names(text: str | None) -> list[str]:
    return text.split("|") if text else []


def corners_in(boxes: Iterable[Box]) -> list[Corners]:
    return [box.corners for box in boxes]
