"""Geometry of boxes, each a row of `x1, y1, x2, y2`."""

import math
from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

SCALES = ("small", "medium", "large")
_SAME_SHAPE_WITHIN = 0.02
_REPEAT_IOU = 0.95
Corners = tuple[float, float, float, float]


def areas(boxes: ArrayLike) -> np.ndarray:
    corners = np.asarray(boxes, dtype=float).reshape(-1, 4)
    return (corners[:, 2:] - corners[:, :2]).prod(axis=1)


def coco_scales(boxes: ArrayLike) -> np.ndarray:
    """Return each box's index in `SCALES`: under 32² px, under 96² px, or larger."""
    return np.digitize(areas(boxes), [32**2, 96**2])


def pairwise_iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the IoU of each box in `first` (rows) with each in `second` (columns)."""
    a, b = (np.asarray(boxes, dtype=float).reshape(-1, 4) for boxes in (first, second))
    sides = np.minimum(a[:, None, 2:], b[None, :, 2:]) - np.maximum(a[:, None, :2], b[None, :, :2])
    shared = sides.clip(min=0).prod(axis=2)
    return shared / np.maximum(areas(a)[:, None] + areas(b)[None, :] - shared, 1e-12)


def match_boxes(first: ArrayLike, second: ArrayLike, min_iou: float) -> list[tuple[int, int, float]]:
    """Pair boxes one to one, best overlap first, as (index in `first`, index in `second`, IoU)."""
    overlap = pairwise_iou(first, second)
    pairs = []
    while overlap.size and overlap.max() >= min_iou:
        i, j = np.unravel_index(overlap.argmax(), overlap.shape)
        pairs.append((int(i), int(j), float(overlap[i, j])))
        overlap[i, :] = overlap[:, j] = -1
    return pairs


def find_repeats(boxes: np.ndarray, sets: np.ndarray) -> list[tuple[int, int, float]]:
    """Return the index of each box that lies on an earlier one of its set, that one's index, and their IoU."""
    order = np.lexsort((boxes[:, 0], sets))
    boxes, sets, sizes = boxes[order], sets[order], areas(boxes)[order]
    # In order of their left edges, a box's repeats follow it within a small share of its width.
    reach = boxes[:, 0] + (1 - _REPEAT_IOU) * (boxes[:, 2] - boxes[:, 0])
    ours, found = np.arange(len(boxes)), dict[int, tuple[int, int, float]]()
    for step in count(1):
        ours = ours[ours + step < len(boxes)]
        ours = ours[(sets[ours + step] == sets[ours]) & (boxes[ours + step, 0] <= reach[ours])]
        if not len(ours):
            break
        first, second = boxes[ours], boxes[ours + step]
        sides = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
        shared = sides.clip(min=0).prod(axis=1)
        iou = shared / np.maximum(sizes[ours] + sizes[ours + step] - shared, 1e-12)
        hits = np.flatnonzero(iou >= _REPEAT_IOU)
        earlier, later = np.sort([order[ours[hits]], order[ours[hits] + step]], axis=0).tolist()
        found |= {row[0]: row for row in zip(later, earlier, iou[hits].tolist(), strict=True)}
    return sorted(found.values())


def enclose(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    """Return the smallest box that holds the points."""
    # min and max can step over a NaN, which would hide a bad point.
    if len(xs) != len(ys) or not math.isfinite(sum(xs) + sum(ys)):
        raise ValueError("the points are not pairs of numbers")
    return min(xs), min(ys), max(xs), max(ys)


def enclose_rotated(box: Corners, degrees: float, pivot: tuple[float, float]) -> Corners:
    """Return the smallest box that holds `box` once it is turned clockwise about `pivot`."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - pivot[0], y - pivot[1]) for x in box[::2] for y in box[1::2]]
    xs = [pivot[0] + x * cos - y * sin for x, y in offsets]
    return enclose(xs, [pivot[1] + x * sin + y * cos for x, y in offsets])


def whole_pixels(box: Corners) -> tuple[int, int, int, int]:
    """Return the nearest box of whole pixels that is not empty."""
    x2, y2 = max(1, round(box[2])), max(1, round(box[3]))
    return min(round(box[0]), x2 - 1), min(round(box[1]), y2 - 1), x2, y2


def is_same_shape(size: tuple[int, int], original: tuple[int, int]) -> bool:
    """Say whether a (width, height) is only `original` resized, so that its boxes can be scaled to fit."""
    return abs(size[0] * original[1] / size[1] / original[0] - 1) <= _SAME_SHAPE_WITHIN


def rescaled(box: Sequence[float], size: Sequence[float], new_size: Sequence[float]) -> Corners:
    """Return where a box lies once its image has gone from one (width, height) to another."""
    across, down = new_size[0] / size[0], new_size[1] / size[1]
    return box[0] * across, box[1] * down, box[2] * across, box[3] * down
