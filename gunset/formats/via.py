"""The VGG Image Annotator's JSON and CSV exports and its projects, versions 1 and 2."""

import json
import math
from collections.abc import Iterator
from typing import Any

from gunset.core.boxes import Corners, enclose, enclose_rotated
from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.formats.records import MALFORMED, Box, Record, class_name, corners_of, corners_of_xywh, outlined
from gunset.formats.split_names import split_of_label_file
from gunset.formats.text import parse_number, parse_table
from gunset.formats.tree import Tree

_CLASS_ATTRIBUTES = ("class", "label", "category", "name", "type", "object", "weapon")


def recognises(document: Any) -> bool:
    return bool(_entries(document))


def from_csv(text: str) -> list[dict[str, Any]] | None:
    """Return what the JSON export would hold, if this is the CSV export."""
    columns = {name: (name,) for name in ("filename", "region_shape_attributes", "region_attributes")}
    rows = parse_table(text, columns, list(columns)) if "region_shape_attributes" in text[:4096] else None
    regions: dict[str, list[Any]] = {}
    for _, row in rows or ():
        own = regions.setdefault(row.get("filename", ""), [])
        try:
            if shape := json.loads(row["region_shape_attributes"]):
                own.append({"shape_attributes": shape, "region_attributes": dict(json.loads(row["region_attributes"]))})
        except (*MALFORMED, RecursionError):
            own.append({})  # It becomes a bad row of its image.
    return [{"filename": name, "regions": own} for name, own in regions.items()] or None


def read(tree: Tree, file: str, document: Any, classes: list[str]) -> Iterator[Record]:
    entries, split = _entries(document), split_of_label_file(file)
    regions = [region for entry in entries for region in _regions(entry)]
    attribute = _class_attribute(file, regions)
    is_keyed = attribute is None and _is_keyed_by_class(regions)
    if attribute is None and not is_keyed:
        tree.findings.append(Finding("no_class_names", file, "has no class names, so every box is of class 0"))
    for entry in entries:
        name = entry["filename"]
        record = Record(file, name, tree.index.named(name, file, split), split=split)
        for number, region in enumerate(_regions(entry), start=1):
            with record.row(where := f"region {number} of {name}"):
                shape, attributes = region["shape_attributes"], region.get("region_attributes") or {}
                if shape["name"] == "point":
                    record.points.append((parse_number(shape["cx"]), parse_number(shape["cy"]), where))
                    continue
                label = attributes[attribute] if attribute else next(iter(attributes), None) if is_keyed else "0"
                if isinstance(label, dict):  # A checkbox.
                    label = "+".join(option for option, ticked in label.items() if ticked)
                box = Box(class_name(label), _corners(shape), where)
                if shape["name"] == "polygon":
                    points = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
                    box = outlined(box.label, [[value for point in points for value in point]], where)
                record.boxes.append(box)
        yield record


def _entries(document: Any) -> list[dict[str, Any]]:
    entries = document.get("_via_img_metadata", document) if isinstance(document, dict) else document
    entries = list(entries.values()) if isinstance(entries, dict) else entries if isinstance(entries, list) else []
    return [entry for entry in entries if isinstance(entry, dict) and {"filename", "regions"} <= entry.keys()]


def _regions(entry: dict[str, Any]) -> list[Any]:
    regions = entry["regions"] or []
    return list(regions.values()) if isinstance(regions, dict) else regions


def _class_attribute(file: str, regions: list[Any]) -> str | None:
    """VIA has no notion of a class, only attributes that the project's owner named."""
    attributes = [region.get("region_attributes") or {} for region in regions if isinstance(region, dict)]
    names = sorted(
        {name for attribute in attributes for name, value in attribute.items() if value != "" and value is not True}
    )
    likely = names if len(names) < 2 else [name for word in _CLASS_ATTRIBUTES for name in names if word in name.lower()]
    if names and not likely:
        raise GunsetError(
            f"{file}: any of {', '.join(names)} could be the class column; rename the right one to 'class'."
        )
    return likely[0] if likely else None


def _is_keyed_by_class(regions: list[Any]) -> bool:
    """People also make an attribute of each class, and leave it empty, as in {"gun": ""}."""
    keys = [list(region.get("region_attributes") or ()) for region in regions if isinstance(region, dict)]
    generic = {*_CLASS_ATTRIBUTES, "region", "attribute", "names", "labels", "classes"} - {"weapon"}
    return any(keys) and all(len(own) <= 1 and not generic.intersection(map(str.lower, own)) for own in keys)


def _corners(shape: dict[str, Any]) -> Corners:
    kind = shape["name"]
    if kind == "rect":
        return corners_of_xywh(shape["x"], shape["y"], shape["width"], shape["height"])
    if kind in ("polygon", "polyline"):
        return enclose(*([parse_number(value) for value in shape[f"all_points_{axis}"]] for axis in "xy"))
    if kind in ("circle", "ellipse"):
        radii = (shape["r"], shape["r"]) if kind == "circle" else (shape["rx"], shape["ry"])
        x, y, across, down = corners_of(shape["cx"], shape["cy"], *radii)
        degrees = math.degrees(parse_number(shape.get("theta", 0)))
        return enclose_rotated((x - across, y - down, x + across, y + down), degrees, (x, y))
    raise ValueError(f"a {kind} gives no box")
