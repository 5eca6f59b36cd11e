"""Selective search (Uijlings and others, 2013): segments of an image, merged in order of likeness."""

from typing import Any

import cv2
import numpy as np
from scipy import ndimage
from skimage import graph, segmentation

from gunset.evaluation.distortions.conditions import resize, size_with_longer_side

_SIDE_PX = 160
_SCALE, _SIGMA, _LEAST_SEGMENT_PX = 100, 0.5, 20
_COLOUR_BINS, _DIRECTIONS = 16, 8
_LEAST_SIDE_PX = 5


def propose(image: np.ndarray) -> np.ndarray:
    """Return boxes that may each hold an object, in the pixels of an RGB image."""
    height, width = image.shape[:2]
    size = size_with_longer_side(width, height, _SIDE_PX)
    small = cv2.cvtColor(resize(image, size), cv2.COLOR_RGB2LAB)
    segments = segmentation.felzenszwalb(small, _SCALE, _SIGMA, _LEAST_SEGMENT_PX)
    boxes = np.unique(_merged_boxes(segments, _histograms(small, segments)), axis=0)
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2] >= _LEAST_SIDE_PX).all(axis=1)]
    return boxes * np.tile([width / size[0], height / size[1]], 2)


def _histograms(image: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Return a row for each segment: its shares of each colour, which add up to 1, then of each direction of edge."""
    count = segments.max() + 1

    def shares(values: np.ndarray, bins: int, weights: np.ndarray | None = None) -> np.ndarray:
        sums = np.bincount((segments * bins + values).ravel(), weights, count * bins).reshape(count, bins)
        return sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-9)

    strength, angle = cv2.cartToPolar(*(cv2.Sobel(image[..., 0], cv2.CV_32F, x, 1 - x) for x in (1, 0)))
    direction = (angle * _DIRECTIONS / (2 * np.pi)).round().astype(int) % _DIRECTIONS
    colours = [shares(channel // (256 // _COLOUR_BINS), _COLOUR_BINS) / 3 for channel in cv2.split(image)]
    return np.hstack([*colours, shares(direction, _DIRECTIONS, strength.ravel())])


def _merged_boxes(segments: np.ndarray, histograms: np.ndarray) -> list[tuple[int, int, int, int]]:
    """Return the box of every segment and of every region on the way to the whole image."""
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(segments + 1)]
    sizes, box_of = np.bincount(segments.ravel()).tolist(), list(boxes)

    def joint_box(first: int, second: int) -> tuple[int, int, int, int]:
        a, b = box_of[first], box_of[second]
        return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])

    def unlikeness(first: int, second: int) -> dict[str, float]:
        # The paper's terms for size and for fill add up to the share of the image that the joint box takes.
        x1, y1, x2, y2 = joint_box(first, second)
        alike = float(np.minimum(histograms[first], histograms[second]).sum())
        return {"weight": (x2 - x1) * (y2 - y1) / segments.size - alike}

    def merge(_: Any, gone: int, kept: int) -> None:
        size = sizes[gone] + sizes[kept]
        histograms[kept] = (histograms[gone] * sizes[gone] + histograms[kept] * sizes[kept]) / size
        sizes[kept], box_of[kept] = size, joint_box(gone, kept)
        boxes.append(box_of[kept])

    regions = graph.RAG()
    regions.add_nodes_from((segment, {"labels": [segment]}) for segment in range(len(sizes)))
    regions.add_edges_from((first, second, unlikeness(first, second)) for first, second in _neighbours(segments))
    graph.merge_hierarchical(
        segments, regions, np.inf, False, True, merge, lambda _, gone, kept, other: unlikeness(kept, other)
    )
    return boxes


def _neighbours(segments: np.ndarray) -> list[list[int]]:
    # RAG would find them itself, with a Python call for every pixel.
    touching = np.zeros((segments.max() + 1,) * 2, bool)
    touching[segments[1:], segments[:-1]] = touching[segments[:, 1:], segments[:, :-1]] = True
    return np.argwhere(np.triu(touching | touching.T, 1)).tolist()
