"""Fusing several models' boxes by WBF, NMS, soft-NMS or NMW, with ensemble-boxes' results.

Each method is a walk through one image's boxes of one class, best first. All such cells take each step together.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from gunset.baselines.settings import Method
from gunset.core.settings import Settings

_BOXES_AT_ONCE = 60_000  # Keeps a step's arrays in the processor's cache.


class Fusion(Settings):
    method: Method = Field("wbf", description="How boxes are fused.")
    weights: tuple[PositiveFloat, ...] = Field(min_length=1, description="How much each member counts.")
    iou: float = Field(0.55, gt=0, lt=1, description="Boxes that overlap more than this are one object.")
    min_score: float = Field(0.001, ge=0, lt=1, description="A member's boxes that score less are left out.")
    sigma: float = Field(0.5, gt=0, description="For soft-NMS: the smaller, the faster overlap lowers a score.")
    power: float = Field(1, gt=0, description="An ensemble raises fused scores to this, which keeps their order.")


class Cells(NamedTuple):
    """Boxes, with a number that is the same for those of one image and class. `corners` has a column for each."""

    cell: np.ndarray
    corners: np.ndarray
    score: np.ndarray

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.cell[rows], self.corners[:, rows], self.score[rows])


def fuse(boxes: Cells, member: np.ndarray, fusion: Fusion) -> Cells:
    """Return the fused boxes. `member` says which model gave each box."""
    weights = np.array(fusion.weights)
    divisor = {"wbf": 1, "nmw": weights.max()}.get(fusion.method, weights.sum())
    kept = np.flatnonzero((boxes.score >= fusion.min_score) & (boxes.score > 0) & (_areas(boxes.corners) > 0))
    boxes = boxes._replace(score=boxes.score * weights[member] / divisor).take(kept)
    boxes = boxes.take(np.lexsort([-boxes.score, boxes.cell]))
    if fusion.method == "soft-nms":
        # As in ensemble-boxes, a lowered score only decides whether its box stays.
        return boxes.take(_lowered_scores(boxes, fusion.sigma, fusion.min_score) > fusion.min_score)
    leader = _cluster(boxes, fusion.iou, moving=fusion.method == "wbf")
    leaders, cluster = np.unique(leader, return_inverse=True)
    fused = boxes.take(leaders)
    if fusion.method == "nms":
        return fused
    shares = boxes.score * (_overlaps(boxes.corners, boxes.corners[:, leader]) if fusion.method == "nmw" else 1)
    totals, votes = np.bincount(cluster, shares), np.bincount(cluster)
    fused = fused._replace(corners=np.array([np.bincount(cluster, shares * side) for side in boxes.corners]) / totals)
    if fusion.method == "wbf":
        return fused._replace(score=totals / votes * np.minimum(votes, len(weights)) / weights.sum())
    return fused


def _cluster(boxes: Cells, iou: float, moving: bool) -> np.ndarray:
    """Return the first box of each box's cluster. A `moving` cluster is matched by its mean, not by that box."""
    leader = np.empty(len(boxes.score), int)
    for starts, sizes in _batches(boxes.cell):
        shape = sizes[0], len(starts)  # Cluster, then cell.
        shapes, totals, leaders = np.zeros((4, *shape)), np.zeros(shape), np.zeros(shape, int)
        found = np.zeros(len(starts), int)
        for step in range(sizes[0]):
            busy = np.count_nonzero(sizes > step)
            rows, cells = starts[:busy] + step, np.arange(busy)
            corners, score = boxes.corners[:, rows], boxes.score[rows]
            overlaps = _overlaps(shapes[:, : max(1, found[:busy].max()), :busy], corners[:, None])
            best = overlaps.argmax(0)
            new = overlaps[best, cells] <= iou
            at = np.where(new, found[:busy], best)
            found[:busy] += new
            leader[rows] = leaders[at, cells] = np.where(new, rows, leaders[at, cells])
            totals[at, cells] += score
            old = shapes[:, at, cells]
            shapes[:, at, cells] = old + (corners - old) * (score / totals[at, cells] if moving else new)
    return leader


def _lowered_scores(boxes: Cells, sigma: float, floor: float) -> np.ndarray:
    """Return each box's score when its turn came, or 0 if it had fallen to `floor` by then."""
    lowered = np.zeros(len(boxes.score))
    for starts, sizes in _batches(boxes.cell):
        places = np.arange(sizes[0])[:, None]
        rows = starts + np.minimum(places, sizes - 1)
        corners, waiting = boxes.corners[:, rows], np.where(places < sizes, boxes.score[rows], 0)
        while len(cells := np.flatnonzero(waiting.max(0) > floor)):
            best = waiting[:, cells].argmax(0)
            lowered[rows[best, cells]] = waiting[best, cells]
            waiting[best, cells] = 0
            overlaps = _overlaps(corners[:, :, cells], corners[:, best, cells][:, None])
            waiting[:, cells] *= np.exp(-(overlaps**2) / sigma)
    return lowered


def _batches(cell: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the first rows and the sizes of some cells at a time, largest first."""
    _, starts, sizes = np.unique(cell, return_index=True, return_counts=True)
    order = np.argsort(-sizes, kind="stable")
    while len(order):
        some, order = np.split(order, [max(1, _BOXES_AT_ONCE // sizes[order[0]])])
        yield starts[some], sizes[some]


def _areas(corners: np.ndarray) -> np.ndarray:
    return (corners[2] - corners[0]) * (corners[3] - corners[1])


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0)
    shared = sides[0] * sides[1]
    return shared / (_areas(first) + _areas(second) - shared)
