"""Create ML's JSON, for one image or many. A box is its centre and its size."""

from collections.abc import Iterator
from typing import Any

from gunset.core.findings import Finding
from gunset.formats.records import Box, Record, class_name, corners_of_centre, lower_keys
from gunset.formats.split_names import split_of_label_file
from gunset.formats.tree import Tree

_NAMES, _LISTS = ("image", "imagefilename", "imageurl"), ("annotations", "annotation")


def recognises(document: Any) -> bool:
    entries = (
        [lower_keys(entry) for entry in document[:50] if isinstance(entry, dict)] if isinstance(document, list) else []
    )
    lists = [_first(entry, _LISTS) for entry in entries if isinstance(_first(entry, _NAMES), str)]
    boxes = [own[0] for own in lists if isinstance(own, list) and own]
    return any(own == [] for own in lists) if not boxes else isinstance(boxes[0], dict) and "coordinates" in boxes[0]


def read(tree: Tree, file: str, document: list[Any], classes: list[str]) -> Iterator[Record]:
    split = split_of_label_file(file) if len(document) > 1 or not tree.index.beside(file) else None
    for number, entry in enumerate(document, start=1):
        if not isinstance(entry, dict) or not isinstance(name := _first(entry := lower_keys(entry), _NAMES), str):
            tree.findings.append(Finding("bad_row", file, f"entry {number} names no image"))
            continue
        found = tree.index.named(name, file, split) if len(document) > 1 else tree.index.beside_or_named(file, name)
        record = Record(file, name, found, split=split, looked_at=_first(entry, _LISTS) is not None)
        for place, box in enumerate(_first(entry, _LISTS) or (), start=1):
            with record.row(where := f"box {place} of {name}"):
                sides = box["coordinates"]
                corners = corners_of_centre(sides["x"], sides["y"], sides["width"], sides["height"])
                record.boxes.append(Box(class_name(box["label"]), corners, where))
        yield record


def _first(entry: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((entry[key] for key in keys if key in entry), None)
