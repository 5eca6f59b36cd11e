"""What a network sees: a grey square made from a box."""

import cv2
import numpy as np

from gunset.core.boxes import whole_pixels
from gunset.evaluation.distortions.conditions import resize, size_with_longer_side

_MARGIN = 0.125  # Of the box's longer side. What lies just outside shows whether a region is a whole object or a part.
_TURN, _STRETCH, _SHIFT = np.radians(10), 0.1, 0.04


def cut(image: np.ndarray, boxes: np.ndarray, size_px: int) -> np.ndarray:
    """Return each box of an RGB image in grey, with a margin, in its own proportions on a square of its mean."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    margins = _MARGIN * (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) * [-1, -1, 1, 1]
    crops = np.empty((len(boxes), size_px, size_px), np.uint8)
    for square, box in zip(crops, (boxes + margins).clip(0, grey.shape[::-1] * 2).tolist(), strict=True):
        x1, y1, x2, y2 = whole_pixels(box)
        width, height = size_with_longer_side(x2 - x1, y2 - y1, size_px)
        inside = resize(grey[y1:y2, x1:x2], (width, height))
        left, top = (size_px - width) // 2, (size_px - height) // 2
        square[:] = cv2.mean(inside)[0]
        square[top : top + height, left : left + width] = inside
    return crops


def vary(crops: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each crop mirrored or not, and slightly turned, stretched and moved."""
    varied, size_px = np.empty(crops.shape, np.uint8), crops.shape[-1]
    middle = np.full(2, (size_px - 1) / 2)
    for crop, target in zip(crops, varied, strict=True):
        angle = rng.uniform(-_TURN, _TURN)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn * np.exp(rng.uniform(-_STRETCH, _STRETCH, 2)) * [rng.choice([-1, 1]), 1]
        shift = middle - linear @ middle + rng.uniform(-_SHIFT, _SHIFT, 2) * size_px
        cv2.warpAffine(crop, np.column_stack([linear, shift]), crop.shape, target, borderMode=cv2.BORDER_REPLICATE)
    return varied
