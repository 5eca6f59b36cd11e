"""Pascal VOC: one XML file for each image."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gunset.core.boxes import Corners, enclose_rotated
from gunset.core.dataset import Dataset
from gunset.core.file_names import stem_of
from gunset.formats.outlines import outline_of
from gunset.formats.records import Box, Record, class_name, corners_of, declared_size, outlined
from gunset.formats.text import is_true, parse_number
from gunset.formats.tree import Tree

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def recognises(document: Element) -> bool:
    return document.tag == "annotation"


def read(tree: Tree, file: str, document: Element, classes: list[str]) -> Iterator[Record]:
    name = (document.findtext("filename") or "").strip() if tree.images else ""
    size = declared_size(document.findtext("size/width"), document.findtext("size/height"))
    record = Record(file, name or stem_of(file), tree.index.beside_or_named(file, name), size)
    for number, item in enumerate([*document.findall("object"), *document.findall("objects/object")], start=1):
        with record.row(where := f"object {number}"):
            outline = _outline(item)
            box = Box(class_name(item.findtext("name")), _corners(item, outline), where)
            pieces = [piece for piece in outline if len(piece) >= 6]
            record.boxes.append(box._replace(difficult=is_true(item.findtext("difficult")), outline=pieces))
    yield record


def _outline(item: Element) -> list[list[float]]:
    """A damaged polygon is passed over, since its object may have a box too."""
    pieces = []
    for polygon in item.findall("polygon"):
        with suppress(ValueError):
            axes = (
                [parse_number(p.text) for p in polygon.iter() if re.fullmatch(rf"{axis}\d*", p.tag)] for axis in "xy"
            )
            pieces.append([value for point in zip(*axes, strict=True) for value in point])
    return pieces


def _corners(item: Element, outline: list[list[float]]) -> Corners:
    if (box := item.find("bndbox")) is not None:
        return corners_of(*(box.findtext(side, f"no {side}") for side in _SIDES))
    if (box := item.find("robndbox")) is not None:
        x, y, width, height, angle = (parse_number(box.findtext(tag)) for tag in ("cx", "cy", "w", "h", "angle"))
        upright = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return enclose_rotated(upright, math.degrees(angle), (x, y))
    if not any(outline):
        raise ValueError("it has no bndbox")
    return outlined("", outline, 0).corners


def image_folder(split: str | None) -> str:
    return "JPEGImages"


def write(dataset: Dataset, out: Path) -> None:
    (out / "Annotations").mkdir()
    boxes, listed = dataset.boxes_by_file(), defaultdict(list)
    for image in dataset.images.itertuples():
        root = _add(Element("annotation"), folder="JPEGImages", filename=image.file.rpartition("/")[2])
        _add(SubElement(root, "size"), width=image.width, height=image.height, depth=3)
        for box in boxes[image.file]:
            item = _add(SubElement(root, "object"), name=box.label, difficult=int(box.difficult))
            corners = (f"{round(value, 2):.10g}" for value in (box.x1, box.y1, box.x2, box.y2))
            _add(SubElement(item, "bndbox"), **dict(zip(_SIDES, corners, strict=True)))
            for piece in outline_of(box):
                points = enumerate(piece.round(2).tolist(), start=1)
                _add(
                    SubElement(item, "polygon"),
                    **{f"{axis}{n}": value for n, point in points for axis, value in zip("xy", point, strict=True)},
                )
        indent(root)
        (out / "Annotations" / f"{stem_of(image.file)}.xml").write_bytes(tostring(root, encoding="utf-8"))
        listed[image.split].append(stem_of(image.file))
    for split in filter(None, listed):
        (out / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
        (out / f"ImageSets/Main/{split}.txt").write_text("\n".join([*listed[split], ""]), encoding="utf-8")


def _add(parent: Element, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(parent, tag).text = _NOT_IN_XML.sub(" ", str(value))
    return parent
