"""`unlabelled/coverage.csv`, which says how far each partly labelled image has got, as no label format can."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gunset.core.class_names import class_key
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.labels import Box, are_the_same
from gunset.core.tables import write_rows
from gunset.formats.text import is_true, parse_number, parse_table
from gunset.formats.tree import Tree

FOLDER, TABLE = "unlabelled", "coverage.csv"
UNKNOWN = "?"
_COLUMNS = ("file", "status", "complete", "covered", "boxes")
_STATUSES = ("labelled", "negative", "unlabelled", "uncertain")
_BOXES = re.compile(r"[\d\s.,|]*")
_WHOLE_PIXELS_PX = 1.01  # Rounding a box that is thinner than a pixel moves a side by up to one.


class Progress(NamedTuple):
    """What held of an image when it was written into `folder`. It holds for as long as its `boxes` do."""

    folder: str
    status: str
    complete: bool
    covered: str
    boxes: str

    def describes(self, boxes: Sequence[Box], size: tuple[int, int]) -> bool:
        # Renaming a class says nothing of what was looked for, so only places count.
        places = [box._replace(label="") for box in boxes]
        return are_the_same(places, boxes_from_text(self.boxes, size), _WHOLE_PIXELS_PX)


def is_set_aside(files: pd.Series) -> pd.Series:
    return ("/" + files).str.contains(f"/{FOLDER}/", regex=False).astype(bool)


def write(dataset: Dataset, folder: Path) -> None:
    rows = [
        (image.file, image.status, image.complete, image.covered, boxes_as_text(places, (image.width, image.height)))
        for image, boxes in zip(dataset.images.itertuples(), dataset.box_lists(), strict=True)
        for places in [[box._replace(label="") for box in boxes]]
    ]
    write_rows(_COLUMNS, rows, folder / TABLE)


def read(tree: Tree) -> dict[str, Progress]:
    found = {}
    for table in tree.files(".csv"):
        if table.rpartition("/")[2] != TABLE:
            continue
        folder = table.removesuffix(TABLE)
        rows = parse_table(tree.text(table), {name: (name,) for name in _COLUMNS}, _COLUMNS)
        is_ours = rows is not None or (tree.root / folder).name == FOLDER
        if is_ours and not (rows and all(_BOXES.fullmatch(cells.get("boxes", "")) for _, cells in rows)):
            raise GunsetError(
                f"{table} is damaged, and without it partly labelled images would pass as complete; "
                "write the dataset again, or delete that file if they are complete."
            )
        for _, cells in rows or ():
            file, status, complete, covered, boxes = (cells.get(name, "") for name in _COLUMNS)
            status = status.lower() if status.lower() in _STATUSES else "uncertain"
            found[folder + file] = Progress(folder, status, is_true(complete), covered, boxes)
    return found


def boxes_as_text(boxes: Iterable[Box], size: tuple[int, int]) -> str:
    """Return one cell of a table: each box's corners as fractions, so that they outlast a resize, and its label."""
    return "|".join(
        " ".join(
            [
                *(f"{side / whole:.6f}" for side, whole in zip(box.corners, size * 2, strict=True)),
                label_in_text(box.label),
            ]
        ).strip()
        for box in boxes
    )


def boxes_from_text(text: str, size: tuple[int, int]) -> list[Box]:
    boxes = []
    for cells in map(str.split, text.split("|")):
        with suppress(ValueError):  # An empty cell has no box.
            x1, y1, x2, y2 = (parse_number(cell) * whole for cell, whole in zip(cells[:4], size * 2, strict=True))
            boxes.append(Box("".join(cells[4:]), x1, y1, x2, y2))
    return boxes


def label_in_text(label: str) -> str:
    return class_key(label).replace("|", "")
