"""What a classifier sees: grey squares made from boxes, kept on disk for a child process to map into memory."""

import zlib
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from gunset.core.boxes import pairwise_iou, whole_pixels
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.core.images import UnreadableImage, load_image
from gunset.evaluation.distortions.conditions import resize, size_with_longer_side

_MARGIN = 0.125  # Of the box's longer side. What lies just outside shows whether a region is a whole object or a part.
_TURN, _STRETCH, _SHIFT = np.radians(10), 0.1, 0.04

BACKGROUND = "(background)"
_OBJECT_IOU, _BACKGROUND_IOU, _NEAR_IOU = 0.6, 0.3, 0.1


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


class Quota(NamedTuple):
    """How many of an image's proposals become samples, at most."""

    objects: int = 0
    background: int = 0


NO_PROPOSALS, TO_TRAIN, TO_SCORE = Quota(), Quota(2, 16), Quota(0, 2)


class Samples(NamedTuple):
    path: Path
    size_px: int
    labels: list[str]
    groups: list[str]

    def crops(self) -> np.ndarray:
        return np.memmap(self.path, np.uint8, "r", shape=(len(self.labels), self.size_px, self.size_px))

    def targets(self, classes: list[str]) -> np.ndarray:
        """Return each label's place in `classes`, or -1."""
        return pd.Index(classes).get_indexer(self.labels).astype(np.int64)


class _Image(NamedTuple):
    path: str
    label: str | None
    objects: list[tuple[str, float, float, float, float]]
    crowds: list[tuple[float, float, float, float]]
    size_px: int
    quota: Quota


def write_samples(dataset: Dataset, size_px: int, quota: Quota, path: Path) -> Samples:
    """Cut a sample from each image of a class folder, each box that is no crowd, and `quota` of the proposals."""
    dataset = dataset.usable()
    boxes, images, groups_of_images = dataset.boxes_by_file(), [], []
    for image in dataset.images.itertuples():
        objects = [tuple(box[1:6]) for box in boxes[image.file] if not box.crowd]
        if image.label is None and not objects and not quota.background:
            continue
        if image.path is None:
            raise GunsetError(f"{image.file} has labels but no image; a classifier needs the images.")
        crowds = [tuple(box[2:6]) for box in boxes[image.file] if box.crowd]
        images.append(_Image(image.path, image.label, objects, crowds, size_px, quota))
        groups_of_images.append(image.group)
    samples = Samples(path, size_px, [], [])
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for (crops, labels), group in zip(map_items(_cut, images, "Cropping"), groups_of_images, strict=True):
            file.write(crops.tobytes())
            samples.labels.extend(labels)
            samples.groups.extend([group] * len(labels))
    return samples


def _cut(image: _Image) -> tuple[np.ndarray, list[str]]:
    try:
        pixels = load_image(image.path, min_side_px=None if image.label is None else 2 * image.size_px)
    except UnreadableImage as error:
        raise GunsetError(f"{image.path} {error}; replace it or take it out.") from error
    if image.label is not None:
        return cut(pixels, np.array([[0, 0, *pixels.shape[1::-1]]]), image.size_px), [image.label]
    labels = [label for label, *_ in image.objects]
    boxes = np.array([corners for _, *corners in image.objects]).reshape(-1, 4)
    if image.quota.background:
        proposed, names = _choose_proposals(pixels, boxes, labels, image)
        boxes, labels = np.vstack([boxes, proposed]), labels + names
    return cut(pixels, boxes, image.size_px), labels


def _choose_proposals(
    pixels: np.ndarray, truth: np.ndarray, labels: list[str], image: _Image
) -> tuple[np.ndarray, list[str]]:
    from gunset.baselines.classifier.proposals import propose

    boxes = np.random.default_rng(zlib.crc32(pixels.tobytes())).permutation(propose(pixels))
    boxes = boxes[~pairwise_iou(boxes, image.crowds).any(axis=1)]
    overlaps = pairwise_iou(boxes, truth)
    best = overlaps.max(axis=1, initial=0)
    objects = np.flatnonzero(best >= _OBJECT_IOU)[: image.quota.objects]
    # Parts of an object and loose boxes round it are the likeliest false alarms, so they get half of the places.
    near = np.flatnonzero((best >= _NEAR_IOU) & (best < _BACKGROUND_IOU))[: image.quota.background // 2]
    far = np.flatnonzero(best < _NEAR_IOU)[: image.quota.background - len(near)]
    names = [labels[overlaps[index].argmax()] for index in objects] + [BACKGROUND] * (len(near) + len(far))
    return boxes[np.r_[objects, near, far]], names
