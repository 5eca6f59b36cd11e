"""Running a detector over a dataset, under any conditions."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gunset.baselines.distortions import distort, reference_size, resize_longer_side
from gunset.baselines.yolo_environment import run_with_ultralytics
from gunset.core.checksums import with_checksums
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.detector import Detector
from gunset.core.errors import GunsetError
from gunset.core.pictures import load_picture
from gunset.core.progress import progress

_BATCH = 16


class Predictions(NamedTuple):
    """For each condition, boxes with the columns `file`, `label`, the corners and `score`."""

    classes: list[str]
    reference_px: int
    boxes: dict[str, pd.DataFrame]


def predict(weights: Path, dataset: Dataset, conditions: Sequence[str] = ("clean",)) -> Predictions:
    if not weights.is_file():
        raise GunsetError(f"{weights} does not exist; name a .pt file of YOLO weights.")
    images = with_checksums(dataset).images
    if images["path"].isna().any():
        raise GunsetError("A model needs pictures, and this dataset has only labels.")
    pictures = list(images[["path", "sha256", "width", "height"]].itertuples(index=False, name=None))
    found: list[np.ndarray] = []
    log = Path(tempfile.gettempdir(), "gunset-predict.log")
    messages = run_with_ultralytics(f"{__name__}:predict_in_child", (weights.resolve(), pictures, conditions), log)
    with progress("Detecting", len(pictures) * len(conditions)) as advance:
        classes, reference_px = next(messages)
        for batch in messages:
            found += batch
            advance(len(batch))
    boxes = {name: _table(found[at :: len(conditions)], images["file"], classes) for at, name in enumerate(conditions)}
    return Predictions(classes, reference_px, boxes)


def predict_in_child(
    task: tuple[Path, list[tuple[str, str, int, int]], Sequence[str]], send: Callable[[Any], None]
) -> None:
    from gunset.baselines.yolo_detector import YoloDetector

    weights, pictures, conditions = task
    detector: Detector = YoloDetector(weights)
    reference_px = reference_size(detector.size_px)
    send((detector.classes, reference_px))
    step = max(1, _BATCH // len(conditions))
    for start in range(0, len(pictures), step):
        views, sizes = [], []
        for path, sha256, width, height in pictures[start : start + step]:
            picture = load_picture(path, min_side_px=reference_px)
            reference = resize_longer_side(picture, reference_px)
            views += [picture if name == "clean" else distort(reference, name, sha256) for name in conditions]
            sizes += [(width, height)] * len(conditions)
        found = detector.detect(views)
        for rows, view, size in zip(found, views, sizes, strict=True):
            rows[:, :4] *= np.tile(np.divide(size, view.shape[1::-1]), 2)
        send(found)


def _table(found: list[np.ndarray], files: pd.Series, classes: list[str]) -> pd.DataFrame:
    rows = np.concatenate([np.zeros((0, 6)), *found])
    table = pd.DataFrame(rows[:, :5], columns=[*CORNERS, "score"])
    table.insert(0, "file", np.repeat(files.to_numpy(), [len(boxes) for boxes in found]))
    table.insert(1, "label", np.array(classes, dtype=object)[rows[:, 5].astype(int)])
    return table
