"""Anchor boxes by k-means, with 1 − IoU as the distance, as for YOLOv2."""

import numpy as np

from gunset.core.dataset import CORNERS, Dataset

ANCHOR_INPUT_PX = 416
_MOST_BOXES, _ROUNDS = 20_000, 50


def anchors_of(dataset: Dataset, count: int = 9) -> tuple[np.ndarray, float]:
    """Return the anchors of the dataset's boxes once each image's longer side is `ANCHOR_INPUT_PX`."""
    longer = dataset.images.set_index("file").loc[dataset.boxes["file"], ["width", "height"]].to_numpy().max(1)
    corners = dataset.boxes[CORNERS].to_numpy()
    return find_anchors((corners[:, 2:] - corners[:, :2]) * ANCHOR_INPUT_PX / longer[:, None], count)


def find_anchors(sizes: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Return anchors for (width, height) rows, smallest first, and the boxes' mean IoU with their nearest."""
    sizes = sizes[np.argsort(sizes.prod(1), kind="stable")][:: len(sizes) // _MOST_BOXES + 1]
    # Starting from even steps in area needs no seed.
    anchors = np.unique(sizes[((np.arange(count) + 0.5) / count * len(sizes)).astype(int)], axis=0)
    for _ in range(_ROUNDS):
        nearest = _overlaps(sizes, anchors).argmax(1)
        moved = np.array([sizes[nearest == index].mean(0) for index in np.unique(nearest)])
        if np.array_equal(moved, anchors):
            break
        anchors = moved
    return anchors[np.argsort(anchors.prod(1))], float(_overlaps(sizes, anchors).max(1).mean())


def _overlaps(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    shared = np.minimum(sizes[:, :1], anchors[:, 0]) * np.minimum(sizes[:, 1:], anchors[:, 1])
    return shared / (sizes.prod(1)[:, None] + anchors.prod(1) - shared)
