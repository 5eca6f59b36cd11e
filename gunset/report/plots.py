"""The numbers behind the page's plots, which its templates draw as SVG."""

from typing import Any

import numpy as np

from gunset.core.dataset import CORNERS, Dataset
from gunset.report.anchors import ANCHOR_INPUT_PX, anchors_of

_CELLS = 25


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
