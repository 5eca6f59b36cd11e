"""Predictions that come from Python: a function that is the model, or a table of its boxes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gunset.baselines.inference.prediction import Predictions
from gunset.baselines.inference.results_file import files_named, require_pixels
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.progress import progress
from gunset.evaluation.distortions.conditions import reference_size
from gunset.evaluation.distortions.views import load_views, shots_of

Function = Callable[[np.ndarray], Any]
_NUMBERS = [*CORNERS, "score"]
_COLUMNS = ["file", "label", *_NUMBERS]


def name_of(function: Function) -> str:
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def call_function(
    function: Function, dataset: Dataset, wanted: Mapping[str, Sequence[str]], reference_px: int | None, **_: Any
) -> Predictions:
    """Return what the function finds. It gets images at their own size, or all at the reference if any is distorted.

    Otherwise a drop would count the loss of resolution too.
    """
    name, conditions = name_of(function), dict.fromkeys(name for names in wanted.values() for name in names)
    reference_px = reference_size([], reference_px) if len(conditions) > 1 else reference_px
    found: dict[str, list[tuple[Any, ...]]] = {condition: [] for condition in conditions}
    with progress(f"Running {name}", len(dataset)) as advance:
        for file, shot in zip(dataset.images["file"], shots_of(dataset, ()), strict=True):
            side_px = reference_px or max(shot.width, shot.height)
            views = load_views(shot._replace(conditions=wanted[file]), side_px, side_px)
            for condition, view in zip(wanted[file], views, strict=True):
                scales = shot.width / view.shape[1], shot.height / view.shape[0]
                answer = function(view.copy())  # It may draw on what it gets.
                found[condition] += [(file, *row, *scales) for row in _rows_of(answer, f"For {file}, {name}")]
            advance(1)
    tables = {}
    for condition, rows in found.items():
        table = _checked(pd.DataFrame(rows, columns=[*_COLUMNS, "across", "down"]), f"What {name} returned")
        table[CORNERS] *= np.tile(table[["across", "down"]].to_numpy(float), 2)
        tables[condition] = table[_COLUMNS]
    labels = dict.fromkeys(label for table in tables.values() for label in table["label"].unique())
    return Predictions(list(labels) or dataset.classes, reference_px, tables, {})


def read_table(table: pd.DataFrame, dataset: Dataset, scored: pd.Series) -> Predictions:
    """Return a table's predictions. Those for images that a filter left out are passed over."""
    subject = "The table of predictions"
    table = (
        table.rename(columns=lambda name: str(name).strip().lower()) if len(table) else pd.DataFrame(columns=_COLUMNS)
    )
    if any([*table].count(column) != 1 for column in _COLUMNS):
        raise GunsetError(f"{subject} has the columns {', '.join(table)}; it needs {', '.join(_COLUMNS)}, once each.")
    table = _checked(table[_COLUMNS].reset_index(drop=True), subject)
    images = dataset.images
    by_path = dict(zip(images["path"], images["file"], strict=True))
    files = table["file"].map(lambda file: by_path.get(str(file), str(file))).astype(object)
    table = table.assign(file=files)[~files.isin(dataset.origin.files_gone_from(dataset))]
    # A whole name cannot be mistaken, so predictions for other splits do no harm.
    exact = table["file"].isin(images["file"])
    named = files_named(subject, list(table["file"][~exact].unique()), images, scored)
    table = table.assign(file=table["file"].where(exact, table["file"].map(named)))
    if len(files) and not table["file"].isin(images["file"][scored]).any():
        raise GunsetError(f"{subject} has none for the images that are scored; name their split with split=.")
    return Predictions(list(table["label"].unique()) or dataset.classes, None, {"clean": table}, {})


def _rows_of(answer: Any, subject: str) -> list[tuple[Any, ...]]:
    try:
        rows = answer.to_dict("records") if isinstance(answer, pd.DataFrame) else answer
        return [(row["label"], *(float(row[name]) for name in _NUMBERS)) for row in rows]
    except (TypeError, KeyError, IndexError, ValueError) as error:
        what = f"a box with no {error}" if isinstance(error, KeyError) else repr(answer)[:60]
        raise GunsetError(
            f"{subject} returned {what}; return a table or a list of dicts with {', '.join(_COLUMNS[1:])}."
        ) from error


def _plain(value: Any) -> Any:
    """Take a number out of its tensor."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _checked(table: pd.DataFrame, subject: str) -> pd.DataFrame:
    table = table.apply(lambda column: column.map(_plain) if column.dtype == object else column)
    numbers = table[_NUMBERS].apply(pd.to_numeric, errors="coerce").astype(float)
    faults = {
        "a corner or score that is not a number": ~np.isfinite(numbers).all(axis=1),
        "a box that ends before it starts; give corners, not a width and height": (numbers["x2"] < numbers["x1"])
        | (numbers["y2"] < numbers["y1"]),
        "a score that is not from 0 to 1": ~numbers["score"].between(0, 1),
        "a box with no label": table["label"].isna(),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise GunsetError(f"{subject} has, for {table['file'][rows].iloc[0]}, {fault}.")
    require_pixels(numbers, subject)
    return table.assign(**numbers, label=table["label"].map(str).astype(object))
