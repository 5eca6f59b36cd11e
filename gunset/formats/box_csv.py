"""TensorFlow's CSV: one row for each box."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.core.tables import write_csv
from gunset.formats.records import Box, Record, class_name, corners_of, declared_size
from gunset.formats.split_names import split_of_label_file, split_of_name
from gunset.formats.text import Rows, parse_table
from gunset.formats.tree import Tree

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = {
    "filename": ("filename", "file", "image", "image_name", "image_path", "path", "image_id", "img"),
    "class": ("class", "class_name", "label", "label_name", "category", "name", "class_id"),
    "xmin": ("xmin", "x1", "left"),
    "ymin": ("ymin", "y1", "top"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
    "width": ("image_width", "img_width", "width"),
    "height": ("image_height", "img_height", "height"),
    "split": ("split", "subset", "set"),
}
_MAYBE_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")


def read(tree: Tree, file: str) -> Iterator[Record]:
    try:
        rows = parse_table(tree.text(file), _COLUMNS, required=("filename", *_SIDES))
    except GunsetError as error:
        raise GunsetError(f"{file}: {error}.") from error
    if rows is None:
        message = f"{file} has no header with the columns filename, class, {', '.join(_SIDES)}"
        tree.findings.append(Finding("unread_file", file, message))
        return
    _refuse_thousands(file, rows)
    nameless = not any("class" in row for _, row in rows)
    if nameless:
        tree.findings.append(Finding("no_class_names", file, "has no class names, so every box is of class 0"))
    records: dict[tuple[str, str | None], Record] = {}
    file_split, record = split_of_label_file(file), None
    for line, row in rows:
        if name := row.get("filename"):
            split = split_of_name(row.get("split", "")) or file_split
            if (name, split) not in records:
                size = declared_size(row.get("width"), row.get("height"))
                records[name, split] = Record(file, name, tree.index.named(name, file, split), size, split)
            record = records[name, split]
        elif not any(map(row.get, _SIDES)):
            continue
        if record is None:
            tree.findings.append(Finding("bad_row", file, f"{file}:{line}: it names no image"))
            continue
        with record.row(line):
            if not name:  # Most likely a merged cell, so the image above has lost a box.
                raise ValueError("it names no image")
            sides = [row[side] for side in _SIDES]
            if any(sides) or row.get("class"):
                x1, y1, x2, y2 = corners = corners_of(*sides)
                record.boxes.append(Box("0" if nameless else class_name(row["class"]), corners, line))
                if record.size == (round(x2 - x1), round(y2 - y1)):  # The columns are the box's size.
                    record.size = None
    yield from records.values()


def _refuse_thousands(file: str, rows: Rows) -> None:
    """Refuse 1,234 unless another number of the file shows its mark to be a decimal one."""
    cells = [(line, row.get(side, "")) for line, row in rows for side in _SIDES]
    for mark in ",.":
        marked = [(line, cell) for line, cell in cells if re.search(rf"\{mark}\d+$", cell)]
        if marked and all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in marked):
            line, cell = marked[0]
            raise GunsetError(f"{file}:{line}: {cell} could be thousands or a decimal; save without a thousands mark.")


def write(dataset: Dataset, out: Path) -> None:
    for split, part in dataset.by_split().items():
        # A negative becomes a row with no class and no box.
        table = pd.merge(part.images[["file", "width", "height"]], part.boxes, on="file", how="left")
        table = table[["file", "width", "height", "label", "x1", "y1", "x2", "y2"]].round(2)
        table["file"] = [file.rpartition("/")[2] for file in table["file"]]
        table.columns = ["filename", "width", "height", "class", *_SIDES]
        write_csv(table, out / (f"{split}_labels.csv" if split else "labels.csv"))
