"""Putting predictions, or a dataset, under other class names."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gunset.baselines.inference.prediction import Predictions
from gunset.core.class_names import match_classes, renaming
from gunset.core.dataset import CORNERS, Dataset
from gunset.evaluation.nms import suppress


def rename_classes(dataset: Dataset, rename: Mapping[str, str]) -> Dataset:
    names = renaming(dataset.classes, rename)
    boxes = dataset.boxes.assign(label=dataset.boxes["label"].map(names))
    return replace(dataset, boxes=boxes, classes=list(dict.fromkeys(names.values())))


def in_classes(
    classes: list[str], predictions: Predictions, rename: Mapping[str, str] | None, model: str
) -> Predictions:
    """Return the predictions under the dataset's names, less those of classes that it does not have."""
    names = match_classes(predictions.classes, classes, rename, f"{model} detects")
    matched = list(dict.fromkeys(names.values()))
    if matched == predictions.classes == list(names):
        return predictions
    boxes = {}
    for condition, table in predictions.boxes.items():
        table = table.assign(label=table["label"].map(names)).dropna(subset="label")
        boxes[condition] = _once_each(table, matched) if len(matched) < len(names) and len(table) else table
    return predictions._replace(classes=matched, boxes=boxes)


def _once_each(table: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """One object found as both pistol and rifle must not count as a gun and a false alarm."""
    rows = np.column_stack(
        [table[[*CORNERS, "score"]], pd.Index(classes).get_indexer(table["label"]), range(len(table))]
    )
    kept = [suppress(rows[places])[:, -1] for places in table.groupby("file").indices.values()]
    return table.iloc[np.sort(np.concatenate(kept)).astype(int)]
