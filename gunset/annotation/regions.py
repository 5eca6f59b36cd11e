"""Boxes as they go to annotators and come back."""

from collections.abc import Sequence
from typing import NamedTuple

from gunset.core.boxes import Corners, match_boxes
from gunset.core.dataset import Dataset
from gunset.core.labels import SAME_OBJECT_IOU, Box


class Region(NamedTuple):
    """A box in pixels of the upright image. A `suggested` one was drawn by a model, for this batch."""

    label: str
    x1: float
    y1: float
    x2: float
    y2: float
    uncertain: bool = False
    crowd: bool = False
    difficult: bool = False
    author: str | None = None
    suggested: bool = False

    @property
    def corners(self) -> Corners:
        return self.x1, self.y1, self.x2, self.y2


def as_box(region: Region) -> Box:
    return Box(region.label, *region.corners, region.crowd, region.difficult, region.uncertain, author=region.author)


def regions_by_file(dataset: Dataset) -> dict[str, list[Region]]:
    return {
        file: [Region(*(getattr(box, name) for name in Region._fields[:-1])) for box in boxes]
        for file, boxes in dataset.boxes_by_file().items()
    }


def match_regions(
    first: Sequence[Region], second: Sequence[Region], min_iou: float = SAME_OBJECT_IOU
) -> list[tuple[int, int, float]]:
    """Pair boxes of one class, as (index in `first`, index in `second`, IoU)."""
    pairs = []
    for label in sorted({region.label for region in first} & {region.label for region in second}):
        ours, theirs = ([i for i, region in enumerate(side) if region.label == label] for side in (first, second))
        found = match_boxes([first[i].corners for i in ours], [second[j].corners for j in theirs], min_iou)
        pairs += [(ours[i], theirs[j], iou) for i, j, iou in found]
    return pairs


def unmatched(regions: Sequence[Region], others: Sequence[Region]) -> list[Region]:
    matched = {i for i, _, _ in match_regions(regions, others)}
    return [region for i, region in enumerate(regions) if i not in matched]
