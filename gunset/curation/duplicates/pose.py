"""How one image's frame lies on another's."""

import math
from typing import NamedTuple, Self

import numpy as np

from gunset.curation.duplicates.features import Features
from gunset.curation.duplicates.geometry import frame_corners, move, shift, stretch

_UNIT_CORNERS = frame_corners(1, 1) + 0.5
_SHAKE = 0.03  # Of a side: what a camera on a stand, or a loose alignment, moves by.
_SAME = 0.02
_MIN_PAN = 0.002
_MIN_TURN_RADIANS = 0.15


class Pose(NamedTuple):
    """`between_files` is in pixels. `affine` is the same map with each image taken as a unit square."""

    between_files: np.ndarray
    affine: np.ndarray
    same_size: bool
    drift: float

    @classmethod
    def of(cls, first: Features, second: Features, between_views: np.ndarray) -> Self:
        between_files = np.linalg.inv(second.to_view) @ between_views @ first.to_view
        to_units = [shift(0.5, 0.5) @ stretch(image.size, (1, 1)) for image in (first, second)]
        affine = to_units[1] @ between_files @ np.linalg.inv(to_units[0])
        drift = float(np.abs(move(_UNIT_CORNERS, affine) - _UNIT_CORNERS).max())
        return cls(between_files, affine, first.size == second.size, drift)

    @property
    def is_fixed(self) -> bool:
        return self.drift < _SHAKE

    @property
    def is_same_frame(self) -> bool:
        return self.same_size and self.drift < _SAME

    @property
    def is_whole(self) -> bool:
        """Whether the frames coincide, perhaps after a quarter turn or a mirroring."""
        return bool(np.abs(self.affine - np.rint(self.affine)).max() < _SHAKE)

    @property
    def is_panned(self) -> bool:
        """Whether each shows a strip that the other does not, as frames of a moving camera do."""
        unscaled = np.abs(self.affine[:2, :2] - np.eye(2)).max() < _SHAKE
        centre = _UNIT_CORNERS.mean(axis=0)
        return bool(self.same_size and unscaled and np.abs(move(centre, self.affine) - centre).max() > _MIN_PAN)

    @property
    def is_turned(self) -> bool:
        (a, b), (c, d) = self.affine[:2, :2]
        return bool(a * d < b * c or abs(math.atan2(c - b, a + d)) > _MIN_TURN_RADIANS)
