"""A dataset as crops on disk, which a child process maps into memory."""

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gunset.baselines.classifier.crops import cut
from gunset.core.boxes import pairwise_iou
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.core.images import UnreadablePicture, load_picture

BACKGROUND = "(background)"
_OBJECT_IOU, _BACKGROUND_IOU, _NEAR_IOU = 0.6, 0.3, 0.1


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


class _Picture(NamedTuple):
    path: str
    label: str | None
    objects: list[tuple[str, float, float, float, float]]
    crowds: list[tuple[float, float, float, float]]
    size_px: int
    quota: Quota


def write_samples(dataset: Dataset, size_px: int, quota: Quota, path: Path) -> Samples:
    """Cut a sample from each image of a class folder, each box that is no crowd, and `quota` of the proposals."""
    dataset = dataset.usable()
    boxes, pictures, groups_of_pictures = dataset.boxes_by_file(), [], []
    for image in dataset.images.itertuples():
        objects = [tuple(box[1:6]) for box in boxes[image.file] if not box.crowd]
        if image.label is None and not objects and not quota.background:
            continue
        if image.path is None:
            raise GunsetError(f"{image.file} has labels but no image; a classifier needs the images.")
        crowds = [tuple(box[2:6]) for box in boxes[image.file] if box.crowd]
        pictures.append(_Picture(image.path, image.label, objects, crowds, size_px, quota))
        groups_of_pictures.append(image.group)
    samples = Samples(path, size_px, [], [])
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for (crops, labels), group in zip(map_items(_cut, pictures, "Cropping"), groups_of_pictures, strict=True):
            file.write(crops.tobytes())
            samples.labels.extend(labels)
            samples.groups.extend([group] * len(labels))
    return samples


def _cut(picture: _Picture) -> tuple[np.ndarray, list[str]]:
    try:
        pixels = load_picture(picture.path, min_side_px=None if picture.label is None else 2 * picture.size_px)
    except UnreadablePicture as error:
        raise GunsetError(f"{picture.path} {error}; replace it or take it out.") from error
    if picture.label is not None:
        return cut(pixels, np.array([[0, 0, *pixels.shape[1::-1]]]), picture.size_px), [picture.label]
    labels = [label for label, *_ in picture.objects]
    boxes = np.array([corners for _, *corners in picture.objects]).reshape(-1, 4)
    if picture.quota.background:
        proposed, names = _choose_proposals(pixels, boxes, labels, picture)
        boxes, labels = np.vstack([boxes, proposed]), labels + names
    return cut(pixels, boxes, picture.size_px), labels


def _choose_proposals(
    pixels: np.ndarray, truth: np.ndarray, labels: list[str], picture: _Picture
) -> tuple[np.ndarray, list[str]]:
    from gunset.baselines.classifier.proposals import propose

    boxes = np.random.default_rng(zlib.crc32(pixels.tobytes())).permutation(propose(pixels))
    boxes = boxes[~pairwise_iou(boxes, picture.crowds).any(axis=1)]
    overlaps = pairwise_iou(boxes, truth)
    best = overlaps.max(axis=1, initial=0)
    objects = np.flatnonzero(best >= _OBJECT_IOU)[: picture.quota.objects]
    # Parts of an object and loose boxes round it are the likeliest false alarms, so they get half of the places.
    near = np.flatnonzero((best >= _NEAR_IOU) & (best < _BACKGROUND_IOU))[: picture.quota.background // 2]
    far = np.flatnonzero(best < _NEAR_IOU)[: picture.quota.background - len(near)]
    names = [labels[overlaps[index].argmax()] for index in objects] + [BACKGROUND] * (len(near) + len(far))
    return boxes[np.r_[objects, near, far]], names
