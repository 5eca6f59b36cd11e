"""A Dataset as rows of the catalogue, and back."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import pandas as pd

from gunset.core.dataset import BOX_COLUMNS, Dataset, plain_values
from gunset.store.catalogue import Catalogue
from gunset.store.files import stored_path

PROVENANCE = ("source_id", "url", "page", "licence", "author", "video", "time", "gathered_at", "tags")
LABELS = ("status", "complete", "label", "boxes")
_BOX_FIELDS = list(BOX_COLUMNS)[1:]


def quoted(columns: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def to_rows(dataset: Dataset, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*_to_columns(dataset, columns).values(), strict=True)


def insert_images(
    catalogue: Catalogue,
    table: str,
    dataset: Dataset,
    columns: Sequence[str],
    fixed: Mapping[str, Any],
    on_conflict: str = "",
) -> None:
    """Add a row for each image, with these of its columns and the `fixed` values."""
    # sqlite3 takes ten times as long over None as over text, and most columns hold nothing else.
    given = {name: values for name, values in _to_columns(dataset, columns).items() if values.count(None) < len(values)}
    if given:
        rows = zip(*map(repeat, fixed.values()), *given.values(), strict=False)
        catalogue.insert(table, [*fixed, *given], rows, on_conflict)


def compare_rows(stored: sqlite3.Cursor, dataset: Dataset) -> tuple[list[str], Dataset]:
    """Return the files whose stored rows are out of date, and the images that have no row that is not.

    The query's first column is `file`.
    """
    unmatched = {row[0]: row for row in to_rows(dataset, [column[0] for column in stored.description])}
    stale = []
    for row in stored:
        if unmatched.get(row[0]) == row:
            del unmatched[row[0]]
        else:
            stale.append(row[0])
    return stale, dataset.select(dataset.images["file"].isin(unmatched.keys()))


def select_dataset(catalogue: Catalogue, sql: str, parameters: Sequence[Any], classes: list[str]) -> Dataset:
    """Run a query that gives at least `file`, `sha256` and `boxes`, and return its images in order of file."""
    cursor = catalogue.connection.execute(
        f"SELECT own.*, width, height, identity FROM ({sql}) AS own JOIN identities USING (sha256) ORDER BY file",
        parameters,
    )
    images = _frame(cursor.fetchall(), [column[0] for column in cursor.description])
    by_image = json.loads(f"[{','.join(images.pop('boxes').tolist())}]")
    boxes = _frame(list(chain.from_iterable(by_image)), _BOX_FIELDS)
    boxes["file"] = pd.Series(np.repeat(images["file"].to_numpy(), list(map(len, by_image))), dtype=object)
    folder = catalogue.files_folder
    images["path"] = pd.Series([stored_path(folder, sha256) for sha256 in images["sha256"].tolist()], dtype=object)
    return Dataset(images, boxes, classes)


def _to_columns(dataset: Dataset, columns: Sequence[str]) -> dict[str, list[Any]]:
    return {
        name: _boxes_as_json(dataset) if name == "boxes" else plain_values(dataset.images[name]) for name in columns
    }


def _boxes_as_json(dataset: Dataset) -> list[str]:
    return [json.dumps([box[: len(_BOX_FIELDS)] for box in boxes]) for boxes in dataset.box_lists()]


def _frame(rows: list[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    cells = np.fromiter(chain.from_iterable(rows), object, len(rows) * len(columns)).reshape(-1, len(columns))
    return pd.DataFrame(cells, columns=pd.Index(columns, dtype=object), dtype=object, copy=False)
