"""A Dataset as rows of the catalogue, and back."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from gunset.core.dataset import BOX_COLUMNS, Dataset
from gunset.store.catalogue import Catalogue
from gunset.store.files import stored_path

PROVENANCE = ("source_id", "url", "page", "licence", "author", "video", "time", "gathered_at", "tags")
LABELS = ("status", "complete", "label", "boxes")


def to_rows(dataset: Dataset, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    table = dataset.images
    if "boxes" in columns:
        boxes = dataset.boxes[list(BOX_COLUMNS)]
        by_file: dict[str, list[Any]] = {file: [] for file in table["file"]}
        for file, *box in boxes.astype(object).where(boxes.notna(), None).to_numpy().tolist():
            by_file[file].append(box)
        table = table.assign(boxes=[json.dumps(found) for found in by_file.values()])
    table = table[list(columns)]
    return table.astype(object).where(table.notna(), None).itertuples(index=False, name=None)


def select_dataset(catalogue: Catalogue, sql: str, parameters: Sequence[Any], classes: list[str]) -> Dataset:
    """Run a query that gives at least `file`, `sha256` and `boxes`, and return its pictures in order of file."""
    cursor = catalogue.connection.execute(
        f"SELECT picture.*, width, height FROM ({sql}) AS picture JOIN files USING (sha256) ORDER BY file", parameters
    )
    images = pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description], dtype=object)
    rows = [
        [file, *box]
        for file, boxes in zip(images["file"], images.pop("boxes"), strict=True)
        for box in json.loads(boxes)
    ]
    images["path"] = [stored_path(catalogue.files_folder, sha256) for sha256 in images["sha256"]]
    images = images.drop(columns=["dataset", "version"], errors="ignore")
    return Dataset(images, pd.DataFrame(rows, columns=list(BOX_COLUMNS), dtype=object), classes)
