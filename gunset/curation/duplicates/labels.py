"""Whether dropping a copy would lose anything that its labels say."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gunset.core.boxes import areas, match_boxes
from gunset.curation.duplicates.geometry import area_ratio, move

_MIN_IOU = 0.5
_MIN_VISIBLE_SHARE = 0.5  # A box that a crop has cut down further may be left out of the crop's labels.


class Labels(NamedTuple):
    """`corners` are shares of the image's sides. Labels are `whole` if what they leave out is not there."""

    folder: str | None
    names: np.ndarray
    corners: np.ndarray
    whole: bool


def gather_labels(image: Any, boxes: Sequence[Any], whole: bool) -> Labels:
    corners = np.array([(box.x1, box.y1, box.x2, box.y2) for box in boxes], float).reshape(-1, 4)
    sides = [max(image.width, 1), max(image.height, 1)] * 2
    return Labels(image.label, np.array([box.label for box in boxes], object), corners / sides, whole)


def describe_disagreement(copy: Labels, kept: Labels, to_kept: np.ndarray) -> str | None:
    """Say how the copy's labels differ from the kept copy's once aligned, or return None if they add nothing."""
    if copy.folder is not None and copy.folder != kept.folder:
        return f"it is labelled {copy.folder} and the kept copy {kept.folder or 'has no such label'}"
    moved = _move_boxes(kept.corners, np.linalg.inv(to_kept))
    visible = moved.clip(0, 1)
    expected = (areas(visible) > _MIN_VISIBLE_SHARE * areas(moved)) & (copy.whole and copy.folder is None)
    # A box swells when it is turned, by more one way than the other. So less overlap will do, in either image.
    min_iou = _MIN_IOU * area_ratio(to_kept) / np.abs(to_kept[:2, :2]).sum(axis=1).prod()
    for ours, theirs in ((copy.corners, visible), (_move_boxes(copy.corners, to_kept), kept.corners)):
        extra, missing = len(ours), int(expected.sum())
        for name in set(copy.names):
            same = kept.names == name
            matches = match_boxes(ours[copy.names == name], theirs[same], min_iou)
            extra, missing = extra - len(matches), missing - sum(int(expected[same][j]) for _, j, _ in matches)
        if not extra and not missing:
            return None
    return f"{extra} of its {len(copy.names)} boxes and {missing} of the kept copy's {len(kept.names)} have no match"


def _move_boxes(corners: np.ndarray, affine: np.ndarray) -> np.ndarray:
    points = move(corners[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2), affine)
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)
