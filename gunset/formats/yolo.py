"""YOLO label files: `class cx cy w h` in fractions of the image, or a polygon."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from gunset.core.boxes import enclose
from gunset.core.dataset import Dataset
from gunset.core.file_names import stem_of
from gunset.formats.outlines import as_one_polygon
from gunset.formats.records import Box, Record

IN_PIXELS = "it holds pixels, not fractions of the image"
_HEADER = re.compile(r"\s*class\D*$", re.IGNORECASE)
_LARGEST_FRACTION = 1.5  # Leaves room for a box that overhangs.


def read(record: Record, text: str, names: dict[int, str], has_keypoints: bool) -> None:
    record.relative = True
    lines = text.splitlines()
    for number, line in enumerate(lines, start=1):
        if cells := _cells(line):
            try:
                record.boxes.append(_box(cells[:5] if has_keypoints else cells, names, number))
            except ValueError as error:
                # A title or a count of the rows may stand above them.
                if _HEADER.match(line) or (number == 1 and cells == [str(sum(1 for row in lines[1:] if row.strip()))]):
                    continue
                record.bad_rows.append(f"{record.place(number)}: cannot read {line.strip()[:60]!r}: {error}")


def has_visibilities(texts: list[str]) -> bool:
    """Whether the rows are a box and then keypoints, each with a 0, 1 or 2 that says whether it can be seen."""
    rows = [cells for text in texts for line in text.splitlines() if len(cells := _cells(line)) > 5]
    flags = {cell.rstrip("0").rstrip(".") if "." in cell else cell for cells in rows for cell in cells[7::3]}
    return bool(rows) and all(len(cells) % 3 == 2 for cells in rows) and "2" in flags and flags <= {"", "0", "1", "2"}


def as_scored_boxes(texts: list[str]) -> list[str]:
    """Return files of predictions without the track ids and the keypoints that Ultralytics can put in their rows."""
    files = [[_cells(line) for line in text.splitlines()] for text in texts]
    rows = [cells for file in files for cells in file if len(cells) > 5]
    if all(cells[-1].isdecimal() for cells in rows) and any(
        int(cells[-1][:9]) > 1 or len(cells) == 7 for cells in rows
    ):
        for cells in rows:
            del cells[-1]
    if _are_poses(rows):
        for cells in rows:
            del cells[5:-1]
    return ["\n".join(map(" ".join, file)) for file in files]


def _are_poses(rows: list[list[str]]) -> bool:
    """Unlike polygons, poses are all of one length, and start with a box that holds their points."""
    if len({len(cells) for cells in rows}) != 1 or len(rows[0]) in (6, 7, 8, 10):  # Ten are an oriented box.
        return False
    try:
        numbers = np.array([cells[1:-1] for cells in rows[:1000]], float).clip(-9, 9)
    except ValueError:
        return False
    centres, halves, rest = numbers[:, None, :2], numbers[:, None, 2:4] / 2, numbers[:, 4:]
    layouts = (rest.reshape(len(rest), -1, step)[..., :2] for step in (2, 3) if rest.shape[1] % step == 0)
    # A point that was not seen is at 0, 0.
    held = (((abs(points - centres) <= 1.5 * halves) | (points == 0)).all(axis=2).mean() for points in layouts)
    return bool((abs(centres - 0.5) + halves <= 0.52).all()) and max(held, default=0) >= 0.8


def _cells(line: str) -> list[str]:
    line = line.partition("#")[0].strip(" \t\ufeff\x1a")
    if "," in line or ";" in line:
        cells = line.replace(";", " ").split()
        decimal_commas = "." not in line and len(cells) >= 5 and not any(cell.endswith(",") for cell in cells)
        return [cell.replace(",", ".") for cell in cells] if decimal_commas else re.findall(r"[^\s,;]+", line)
    return line.split()


def _box(cells: list[str], names: dict[int, str], line: int) -> Box:
    try:
        numbers = [float(cell) for cell in cells[1:]]
    except ValueError:
        numbers = []
    if len(numbers) < 4 or not math.isfinite(sum(numbers)):
        raise ValueError("write it as 'class cx cy w h'")
    # An odd number at the end is a confidence or a track id.
    extra = numbers.pop() if len(numbers) % 2 else None
    if max(numbers) > _LARGEST_FRACTION:
        raise ValueError(IN_PIXELS)
    if len(numbers) == 4:
        x, y, width, height = numbers
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:
        corners = enclose(numbers[::2], numbers[1::2])
    score = extra if extra is not None and 0 <= extra <= 1 else None
    return Box(_label(cells[0], names), corners, line, score=score, outline=[numbers] if len(numbers) > 4 else ())


def _label(cell: str, names: dict[int, str]) -> str:
    try:
        index = float(cell)
    except ValueError:
        if cell in names.values():
            return cell
        index = -1.0
    if index < 0 or not index.is_integer():
        raise ValueError(f"{cell} is not a class id")
    if names and int(index) not in names:
        raise ValueError(f"class {index:g} has no name; the names end at {max(names)}")
    return names[int(index)] if names else str(int(index))


def write_labels(dataset: Dataset, out: Path) -> None:
    """Write a label file for each image: under `labels/` for one under `images/`, and otherwise beside it."""
    ids = {name: index for index, name in enumerate(dataset.classes)}
    boxes = dataset.boxes_by_file()
    folders = {file: file.rpartition("/")[0].replace("images", "labels", 1) for file in boxes}
    for folder in set(folders.values()):
        (out / folder).mkdir(parents=True, exist_ok=True)
    for image in dataset.images.itertuples():
        own, size = boxes[image.file], (image.width, image.height)
        rows = [f"{ids[box.label]} {numbers}\n" for box, numbers in zip(own, _as_numbers(own, *size), strict=True)]
        with open(f"{out}/{folders[image.file]}/{stem_of(image.file)}.txt", "wb") as file:
            file.write("".join(rows).encode())


def _as_numbers(boxes: list[Any], width: int, height: int) -> list[str]:
    polygons = [as_one_polygon(box) for box in boxes]
    if all(polygon is None for polygon in polygons):
        return [
            f"{(box.x1 + box.x2) / 2 / width:.8f} {(box.y1 + box.y2) / 2 / height:.8f} "
            f"{(box.x2 - box.x1) / width:.8f} {(box.y2 - box.y1) / height:.8f}"
            for box in boxes
        ]
    # Ultralytics takes every row of a file for a polygon if one is, so plain boxes get their four corners.
    shapes = (
        np.array([(box.x1, box.y1), (box.x2, box.y1), (box.x2, box.y2), (box.x1, box.y2)])
        if polygon is None
        else polygon
        for box, polygon in zip(boxes, polygons, strict=True)
    )
    return [" ".join(f"{value:.8f}" for value in (shape / (width, height)).ravel()) for shape in shapes]


def write(dataset: Dataset, out: Path) -> None:
    write_labels(dataset, out)
    folders = {
        split: file.rpartition("/")[0] for file, split in dataset.images[["file", "split"]].itertuples(index=False)
    }
    names = {"nc": len(dataset.classes), "names": dict(enumerate(dataset.classes))}
    # With no `path` key, Ultralytics looks beside the file, so the folder can move.
    configs: dict[str, dict[str, object]] = {"data": {s: folders[s] for s in ("train", "val", "test") if s in folders}}
    folds = [split for split in dataset.by_split() if split and split.startswith("fold")]
    for fold in folds:
        configs[fold] = {"train": [folders[other] for other in folds if other != fold], "val": folders[fold]}
    for name, config in configs.items():
        text = yaml.safe_dump(config | names, sort_keys=False, allow_unicode=True)
        (out / f"{name}.yaml").write_text(text, encoding="utf-8")
