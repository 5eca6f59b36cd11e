"""Tables with a row for each box: TensorFlow's, make-sense's, Open Images', and the usual ones that have no header."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from gunset.core.boxes import Corners
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.core.images import IMAGE_SUFFIXES
from gunset.core.tables import write_csv
from gunset.formats.records import (
    Box,
    Record,
    class_name,
    corners_of,
    corners_of_centre,
    corners_of_xywh,
    declared_size,
)
from gunset.formats.split_names import split_of_label_file, split_of_name
from gunset.formats.text import Rows, is_true, parse_table, split_rows
from gunset.formats.tree import Tree
from gunset.formats.unread import note_unread

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = {
    "filename": ("filename", "file", "image", "image_name", "image_path", "path", "image_id", "img"),
    "class": ("class", "class_name", "label", "label_name", "category", "name", "class_id"),
    "width": ("image_width", "img_width", "width"),
    "height": ("image_height", "img_height", "height"),
    "split": ("split", "subset", "set"),
    "crowd": ("iscrowd", "is_group_of"),
}
_SIZE = (("bbox_width", "bbox_w", "box_width", "w", "width"), ("bbox_height", "bbox_h", "box_height", "h", "height"))
# The spellings of a box's four columns, and what they mean.
_LAYOUTS = (
    ((("xmin", "x1", "left"), ("ymin", "y1", "top"), ("xmax", "x2", "right"), ("ymax", "y2", "bottom")), corners_of),
    ((("x_center", "center_x", "cx", "xc"), ("y_center", "center_y", "cy", "yc"), *_SIZE), corners_of_centre),
    (
        (("bbox_x", "box_x", "xmin", "x1", "left", "x"), ("bbox_y", "box_y", "ymin", "y1", "top", "y"), *_SIZE),
        corners_of_xywh,
    ),
)
# Where there is no header, by whether each cell is an image, a number, text or empty.
_HEADERS = {
    "INNNN[TN]": "filename xmin ymin xmax ymax class",  # keras-retinanet
    "[TN]NNNNINN": "class bbox_x bbox_y bbox_width bbox_height filename image_width image_height",  # make-sense
    "INN[TN]NNNN": "filename width height class xmin ymin xmax ymax",  # TensorFlow
    "ITNNNN": "filename class xmin ymin xmax ymax",
    "[TE]ITNN[NE]{2}NN([NE]{2})?": "split filename class xmin ymin a b xmax ymax c d",  # Google's AutoML
}
_NUMBER = re.compile(r"[-+]?(\d{0,20}[.,]\d+|\d{1,20})([eE][-+]?\d{1,2})?")
_MAYBE_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")
_NAME_TABLE = re.compile(r"class|label_?(map|names)|categor", re.I)


def name_tables(tree: Tree) -> dict[str, dict[str, str]]:
    """Return the class names by id in each table that holds those, and no boxes."""
    return {file: found for file in tree.files(".csv") if (found := _class_names(tree, file))}


def read(tree: Tree, file: str, text: str, tables: dict[str, dict[str, str]]) -> Iterator[Record]:
    """`tables` are the tree's `name_tables`."""
    if file not in tables:
        try:
            yield from _read(tree, file, text, {key: name for names in tables.values() for key, name in names.items()})
        except GunsetError as error:
            raise GunsetError(f"{file}{'' if str(error)[0] == ':' else ': '}{error}.") from error


def _class_names(tree: Tree, file: str) -> dict[str, str]:
    """Read Open Images' table of `/m/` ids and names, or keras-retinanet's of names and numbers."""
    rows = split_rows(tree.text(file), 2)[1] if _NAME_TABLE.search(file.rpartition("/")[2]) else []
    pairs = [sorted(row, key=lambda cell: not cell.startswith("/m/") and not cell.isdecimal()) for row in rows]
    named = {key: name for key, name, *rest in pairs if (key.startswith("/m/") or key.isdecimal()) and not any(rest)}
    is_one = len(named) >= max(1, len(rows) - 2) and not any(map(_is_image, named.values()))
    return {key: name for key, name in named.items() if name} if is_one else {}


def _read(tree: Tree, file: str, text: str, names: dict[str, str]) -> Iterator[Record]:
    rows, place = _parse(text)
    if rows is None and (headed := _with_header(text)):
        rows, place = _parse(headed)
        rows = [(line - 1, row) for line, row in rows or ()]
        _refuse_unless_corners(rows, place)
    if rows is None:
        note_unread(tree, file, f"has no header with the columns filename, class, {', '.join(_SIDES)}")
        return
    _refuse_thousands(rows)
    is_open_images = any(row.get("class", "").startswith("/m/") for _, row in rows[:1])
    nameless = not any("class" in row for _, row in rows)
    if nameless or (is_open_images and not names):
        remedy = "so every box is of class 0" if nameless else "so put class-descriptions-boxable.csv beside it"
        tree.findings.append(Finding("no_class_names", file, f"has no class names, {remedy}"))
    records: dict[tuple[str, str | None], Record] = {}
    file_split, record = split_of_label_file(file), None
    for line, row in rows:
        if name := row.get("filename"):
            split = split_of_name(row.get("split", "")) or file_split
            if (name, split) not in records:
                size = declared_size(row.get("width"), row.get("height"))
                found = tree.index.named(name, file, split)
                records[name, split] = Record(file, name, found, size, split, relative=is_open_images)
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
                x1, y1, x2, y2 = corners = place(*sides)
                label = "0" if nameless else class_name(names.get(row["class"], row["class"]))
                record.boxes.append(Box(label, corners, line, crowd="crowd" in row and is_true(row["crowd"])))
                if record.size == (round(x2 - x1), round(y2 - y1)):  # The columns are the box's size.
                    record.size = None
    for each in records.values() if is_open_images else ():
        if not each.candidates and re.fullmatch(r"\d{1,15}|[\d.,]+E\+\d+", each.name):
            raise GunsetError(f"a spreadsheet has turned an ImageID into the number {each.name}; use the original")
    # Its tables list a whole split, of which people download a few classes.
    if is_open_images and tree.images and (absent := sum(not each.candidates for each in records.values())):
        tree.findings.append(Finding("images_not_here", file, f"also labels {absent:,} images that are not here"))
        records = {key: each for key, each in records.items() if each.candidates}
    yield from records.values()


def has_boxes(text: str) -> bool:
    return _parse(text[:100_000].rpartition("\n")[0] or text)[0] is not None


def _parse(text: str) -> tuple[Rows | None, Callable[..., Corners]]:
    for spellings, place in _LAYOUTS:
        columns = _COLUMNS | dict(zip(_SIDES, spellings, strict=True))
        if place is not corners_of:  # Plain `width` is then the box's.
            columns |= {side: columns[side][:2] for side in ("width", "height")}
        if (rows := parse_table(text, columns, required=("filename", *_SIDES))) is not None:
            if (
                place is corners_of_xywh
                and rows
                and all(row.get("xmax", "").startswith(("0.", "0,")) for _, row in rows)
            ):
                raise GunsetError("x and y could be a corner or a centre; name the columns xmin and ymin, or cx and cy")
            return rows, place
    return None, corners_of


def _with_header(text: str) -> str | None:
    delimiter, rows = split_rows(text[:100_000], 6)
    kinds = Counter("".join(map(_kind_of, row)) for row in rows if any(map(_is_image, row)))
    for kind, _ in kinds.most_common():
        for pattern, header in _HEADERS.items():
            if re.fullmatch(f"{pattern}E*", kind):
                return f"{delimiter.join(header.split())}\n{text}"
    return None


def _kind_of(cell: str) -> str:
    return "E" if not cell else "N" if _NUMBER.fullmatch(cell) else "I" if _is_image(cell) else "T"


def _is_image(cell: str) -> bool:
    return cell[cell.rfind(".") :].lower() in IMAGE_SUFFIXES


def _refuse_unless_corners(rows: Rows, place: Callable[..., Corners]) -> None:
    boxes = [place(*sides) for _, row in rows if all(map(_NUMBER.fullmatch, sides := [row.get(s, "") for s in _SIDES]))]
    if sum(x1 > x2 or y1 > y2 for x1, y1, x2, y2 in boxes) > len(boxes) / 10:
        raise GunsetError(
            "it has no header, and its boxes are not two corners; add one, such as filename,x,y,w,h,class"
        )


def _refuse_thousands(rows: Rows) -> None:
    """Refuse 1,234 unless another number of the file shows its mark to be a decimal one."""
    cells = [(line, row.get(side, "")) for line, row in rows for side in _SIDES]
    for mark in ",.":
        marked = [(line, cell) for line, cell in cells if mark in cell and cell.rpartition(mark)[2].isdecimal()]
        if marked and all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in marked):
            line, cell = marked[0]
            raise GunsetError(f":{line}: {cell} could be thousands or a decimal; save without a thousands mark")


def write(dataset: Dataset, out: Path) -> None:
    for split, part in dataset.by_split().items():
        # A negative becomes a row with no class and no box.
        table = pd.merge(part.images[["file", "width", "height"]], part.boxes, on="file", how="left")
        table = table[["file", "width", "height", "label", "x1", "y1", "x2", "y2"]].round(2)
        table["file"] = [file.rpartition("/")[2] for file in table["file"]]
        table.columns = ["filename", "width", "height", "class", *_SIDES]
        write_csv(table, out / (f"{split}_labels.csv" if split else "labels.csv"))
