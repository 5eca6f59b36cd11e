"""An image under several conditions, decoded once, as arrays or as files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from gunset.core.checksums import with_checksums
from gunset.core.errors import GunsetError
from gunset.core.images import UnreadableImage, load_image, read_header
from gunset.evaluation.distortions.conditions import distort, reference_size, resize, size_with_longer_side

if TYPE_CHECKING:
    from gunset.core.dataset import Dataset


class Shot(NamedTuple):
    """An image and the conditions that are wanted of it."""

    path: str
    sha256: str
    width: int
    height: int
    conditions: Sequence[str]


def shots_of(dataset: "Dataset", conditions: Sequence[str]) -> list[Shot]:
    if dataset.images["path"].isna().any():
        raise GunsetError("This needs images, and the dataset has only labels; name one that holds both.")
    rows = with_checksums(dataset).images[["path", "sha256", "width", "height"]].itertuples(index=False)
    return [Shot._make([*row, conditions]) for row in rows]


def load_views(shot: Shot, reference_px: int, clean_px: int) -> list[np.ndarray]:
    """Return the image under each condition, with its longer side at `reference_px` or, if clean, at `clean_px`."""
    at = load_scaled(shot, reference_px, clean_px)
    return [at[clean_px] if n == "clean" else distort(at[reference_px], n, shot.sha256) for n in shot.conditions]


def load_scaled(shot: Shot, reference_px: int, clean_px: int) -> dict[int, np.ndarray]:
    """Return the undistorted image by its longer side, at those of the two that its conditions need."""
    try:
        # A model's clean image is the same at any reference up to the usual one.
        image = _decode(shot.path, reference_size([reference_px, clean_px]))
    except UnreadableImage as error:
        raise GunsetError(f"{shot.path} {error}; replace or remove it.") from error
    sides = {clean_px if name == "clean" else reference_px for name in shot.conditions}
    return {side: resize(image, size_with_longer_side(shot.width, shot.height, side)) for side in sides}


def _decode(path: str, min_side_px: int) -> np.ndarray:
    # OpenCV gives the same pixels as Pillow, which holds up every other thread while it hands them over.
    header = read_header(path)
    if header.plain and header.format == "JPEG" and min(header.width, header.height) < 2 * min_side_px:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is not None:
            return pixels
    return load_image(path, min_side_px=min_side_px)


def write_copies(task: tuple[Shot, int, list[str]]) -> None:
    """Write the image under each of its conditions as PNG, since JPEG would add a distortion of its own."""
    shot, side_px, targets = task
    for view, target in zip(load_views(shot, side_px, side_px), targets, strict=True):
        Path(target).write_bytes(cv2.imencode(".png", cv2.cvtColor(view, cv2.COLOR_RGB2BGR))[1])
