"""LabelMe: one JSON file for each image."""

import math
from collections.abc import Iterator
from typing import Any

from gunset.core.boxes import Corners, enclose
from gunset.core.file_names import stem_of
from gunset.formats.records import Box, Record, class_name, declared_size
from gunset.formats.text import parse_number
from gunset.formats.tree import Tree


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list)


def read(tree: Tree, file: str, document: dict[str, Any], classes: list[str]) -> Iterator[Record]:
    name = str(document.get("imagePath") or stem_of(file))
    size = declared_size(document.get("imageWidth"), document.get("imageHeight"))
    record = Record(file, name, tree.index.beside_or_named(file, name), size)
    for number, shape in enumerate(document["shapes"], start=1):
        with record.row(where := f"shape {number}"):
            record.boxes.append(Box(class_name(shape["label"]), _corners(shape), where))
    yield record


def _corners(shape: dict[str, Any]) -> Corners:
    points = [(parse_number(x), parse_number(y)) for x, y in shape["points"]]
    if shape.get("shape_type") == "circle":
        (x, y), radius = points[0], math.dist(*points)
        return x - radius, y - radius, x + radius, y + radius
    return enclose([x for x, _ in points], [y for _, y in points])
