"""Checking a `Dataset` that a user may have edited, so that no slip is saved or scored as if it were meant."""

from collections.abc import Iterable

import numpy as np

from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.core.images import header_or_reason

_OVERHANG_PX = 0.5


def require_consistent(dataset: Dataset) -> None:
    images, boxes = dataset.images, dataset.boxes
    files, has_boxes = images["file"], images["file"].isin(boxes["file"])
    _refuse(files[files.duplicated()], "is in .images twice; keep one row")
    _refuse(
        boxes["file"][~boxes["file"].isin(files)],
        "has boxes but no row in .images; choose images with .where or .select",
    )
    for labels in (boxes["label"], images["label"].dropna()):
        _refuse(labels[~labels.isin(dataset.classes)], "is a label that .classes lacks; add it there")
    _refuse(
        files[[not isinstance(tags, str | None) for tags in images["tags"]]],
        "has tags that are not text; put | between them",
    )
    labelled = dataset.is_usable & (images["status"] == "labelled") & images["label"].isna()
    _refuse(
        files[labelled & ~has_boxes], "is 'labelled' but has no boxes; set its status to 'negative' or 'unlabelled'"
    )
    _refuse(
        files[(images["status"] == "negative") & has_boxes], "is 'negative' but has boxes; set its status to 'labelled'"
    )
    _require_true_sizes(dataset)
    _require_boxes_on_images(dataset)


def _require_true_sizes(dataset: Dataset) -> None:
    """Only images whose path or size has changed since they were read are opened."""
    keys = ["path", "width", "height"]
    known = set(dataset.origin.images[keys].itertuples(index=False))
    changed = [row for row in dataset.images[keys].dropna().itertuples(index=False) if row not in known]
    headers = map_items(header_or_reason, [str(row.path) for row in changed], "Opening images")
    for (path, width, height), header in zip(changed, headers, strict=True):
        if isinstance(header, str):
            _refuse([path], f"{header}; correct its path")
        elif header[:2] != (width, height):
            _refuse(
                [path], f"is {header.width}×{header.height} and not {width}×{height}; correct its size and its boxes"
            )


def _require_boxes_on_images(dataset: Dataset) -> None:
    files, corners = dataset.boxes["file"], dataset.boxes[CORNERS].to_numpy()
    starts, ends = corners[:, :2], corners[:, 2:]
    sizes = dataset.images.set_index("file").loc[files, ["width", "height"]].to_numpy()
    _refuse(files[np.isnan(corners).any(axis=1)], "has a box with a missing corner; fill it in")
    _refuse(files[(ends <= starts).any(axis=1)], "has a box with no area; put its corners in the order x1, y1, x2, y2")
    outside = ((starts < -_OVERHANG_PX) | (ends > sizes + _OVERHANG_PX)).any(axis=1)
    _refuse(files[outside], "has a box that reaches outside it; clip its corners to its width and height")
    if (ends <= 1).all():
        _refuse(files, "has boxes in fractions of the image, as do all others; give them in pixels")


def _refuse(culprits: Iterable[str], fault: str) -> None:
    for culprit in culprits:
        raise GunsetError(f"In this Dataset, {culprit} {fault}.")
