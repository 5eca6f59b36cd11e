"""LabelMe: one JSON file for each image."""

import math
from collections.abc import Iterator
from typing import Any

from gunset.core.file_names import stem_of
from gunset.formats.records import Record, class_name, corners_of_centre, declared_size, join_pieces, outlined
from gunset.formats.text import parse_number
from gunset.formats.tree import Tree

_POINTS = ("point", "points")


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list)


def read(tree: Tree, file: str, document: dict[str, Any], classes: list[str]) -> Iterator[Record]:
    name = str(document.get("imagePath") or stem_of(file))
    size = declared_size(document.get("imageWidth"), document.get("imageHeight"))
    record = Record(file, name, tree.index.beside_or_named(file, name), size)
    groups: list[object] = []
    shapes = [shape for shape in document["shapes"] if isinstance(shape, dict)]
    boxed = {str(shape.get("group_id")) for shape in shapes if shape.get("shape_type") not in _POINTS}
    for number, shape in enumerate(document["shapes"], start=1):
        with record.row(where := f"shape {number}"):
            points, kind = [(parse_number(x), parse_number(y)) for x, y in shape["points"]], shape.get("shape_type")
            group = None if shape.get("group_id") is None else str(shape["group_id"])
            if kind in _POINTS:
                record.points += [(x, y, where) for x, y in points if group not in boxed]
                continue
            box = outlined(class_name(shape["label"]), [[value for point in points for value in point]], where)
            if kind == "circle":
                box = box._replace(corners=corners_of_centre(*points[0], *[2 * math.dist(*points)] * 2))
            record.boxes.append(box if kind in (None, "polygon") else box._replace(outline=()))
            groups.append(group)
    record.boxes = join_pieces(record.boxes, groups)
    yield record
