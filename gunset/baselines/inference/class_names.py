"""Matching a model's classes to a dataset's, by name."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gunset.baselines.inference.prediction import Predictions
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.names import class_key
from gunset.evaluation.nms import suppress


def renaming(names: Iterable[str], rename: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(rename, Mapping):
        raise GunsetError(f"rename is a dict, as in {{'pistol': 'gun'}}, and not {rename!r}.")
    new = {class_key(str(old)): str(name) for old, name in rename.items()}
    return {name: new.get(class_key(name), name) for name in names}


def rename_classes(dataset: Dataset, rename: Mapping[str, str]) -> Dataset:
    names = renaming(dataset.classes, rename)
    boxes = dataset.boxes.assign(label=dataset.boxes["label"].map(names))
    return replace(dataset, boxes=boxes, classes=list(dict.fromkeys(names.values())))


def match_classes(theirs: list[str], ours: list[str], rename: Mapping[str, str] | None, subject: str) -> dict[str, str]:
    """Return our name for each of their classes that we have. `subject` starts the error, as in "M detects".

    `rename` is None for a command that has no such option.
    """
    by_key = {class_key(name): name for name in ours}
    names = {
        old: new if new in ours else by_key[class_key(new)]
        for old, new in renaming(theirs, rename or {}).items()
        if class_key(new) in by_key
    }
    if not names:
        remedy = (
            "name them alike with --classes" if rename is None else f"add --rename {theirs[0]}={ours[0]} or the like"
        )
        raise GunsetError(
            f"{subject} {', '.join(theirs[:10])}, and none is a class of this dataset ({', '.join(ours[:10])}); "
            f"classes are matched by name, so {remedy}."
        )
    return names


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
