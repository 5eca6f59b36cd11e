"""The numbers behind the plots of boxes, with anchors by k-means and 1 − IoU as the distance, as for YOLOv2."""

from typing import Any

import numpy as np

from gunset.core.dataset import CORNERS, Dataset

_CELLS = 25

ANCHOR_INPUT_PX = 416
_MOST_BOXES, _ROUNDS = 20_000, 50


def box_plots(dataset: Dataset) -> dict[str, Any] | None:
    """Return where boxes lie and how large they are, as fractions of their image, and their anchors."""
    if dataset.boxes.empty:
        return None
    images = dataset.images.set_index("file").loc[dataset.boxes["file"], ["width", "height"]].to_numpy()
    corners = dataset.boxes[CORNERS].to_numpy()
    sizes = corners[:, 2:] - corners[:, :2]
    anchors, fit = anchors_of(dataset)
    return {
        "cells": _CELLS,
        "centres": _heat((corners[:, :2] + sizes / 2) / images),
        "sizes": _heat(np.abs([0, 1] - sizes / images)),  # Height grows upwards.
        "anchors": anchors.round().astype(int).tolist(),
        "anchor_fit": fit,
        "anchor_input_px": ANCHOR_INPUT_PX,
    }


def _heat(points: np.ndarray) -> list[tuple[int, int, float]]:
    counts = np.histogram2d(points[:, 0], points[:, 1], bins=_CELLS, range=[(0, 1), (0, 1)])[0]
    shades = np.log1p(counts) / np.log1p(counts.max())
    return [(int(x), int(y), round(float(shades[x, y]), 2)) for x, y in np.argwhere(counts)]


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
