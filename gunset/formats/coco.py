"""COCO JSON."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gunset.core.boxes import Corners, enclose_rotated
from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.formats.outlines import area_of, outline_of
from gunset.formats.records import MALFORMED, Box, Record, class_name, corners_of_xywh, declared_size, outlined
from gunset.formats.split_names import split_of_label_file
from gunset.formats.text import is_true, parse_number, storable
from gunset.formats.tree import Tree


def recognises(document: Any) -> bool:
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        return False
    annotations = document.get("annotations")
    captions = isinstance(annotations, list) and any("caption" in a for a in annotations[:1] if isinstance(a, dict))
    return ("annotations" in document or "categories" in document) and not captions


def read(tree: Tree, file: str, document: dict[str, Any], classes: list[str]) -> Iterator[Record]:
    annotations = document.get("annotations") or []
    categories = document.get("categories") or []
    names = {coco_id(category["id"]): class_name(category.get("name") or category["id"]) for category in categories}
    if not names:
        tree.findings.append(Finding("no_class_names", file, "has no class names, so the ids are the names"))
    records, repeated = _read_images(tree, file, document)
    used = set()
    for number, annotation in enumerate(annotations, start=1):
        image_id = coco_id(annotation.get("image_id")) if isinstance(annotation, dict) else None
        if image_id not in records:
            message = f"annotation {number} belongs to image id {image_id}, which is not listed"
            tree.findings.append(Finding("bad_row", file, message))
            continue
        record = records[image_id]
        with record.row(where := f"annotation {number}"):
            category = coco_id(annotation["category_id"])
            if names and category not in names:
                raise ValueError(f"category {category} is not listed")
            score = annotation.get("score")
            flags = is_true(annotation.get("iscrowd")), is_true(annotation.get("difficult"))
            box = Box(names.get(category, category), _corners(annotation), where, *flags)
            box = box if score is None else box._replace(score=parse_number(score))
            record.boxes.append(with_shape(box, annotation))
            used.add(box.label)
    for record in repeated:
        first = records[record.columns["source_id"]]
        for sharer in (first, record):
            sharer.boxes = []
            sharer.bad_rows.append(f"{file}: {first.name} and {record.name} share an id, so boxes could be of either")
    # Roboflow lists the project's name as a parent category that labels nothing.
    parents = {
        category.get("supercategory")
        for category in categories
        if category.get("supercategory") != category.get("name")
    }
    classes.extend(name for name in names.values() if name in used or name not in parents)
    yield from [*records.values(), *repeated]


def coco_id(value: object) -> str:
    """Return an id as text, since one file can write 7, 7.0 and "7"."""
    return storable(str(int(value) if isinstance(value, float) and value.is_integer() else value)).strip()


def _read_images(tree: Tree, file: str, document: dict[str, Any]) -> tuple[dict[str, Record], list[Record]]:
    split = split_of_label_file(file)
    records: dict[str, Record] = {}
    repeated = []
    for number, image in enumerate(document["images"], start=1):
        try:
            image_id, name = coco_id(image["id"]), image.get("file_name") or image["coco_url"]
            size = declared_size(image.get("width"), image.get("height"))
            record = Record(file, name, tree.index.named(name, file, split), size, split)
        except MALFORMED:
            tree.findings.append(Finding("bad_row", file, f"image {number} has no id or no file_name"))
            continue
        # A list of test images has no annotations at all, which does not make them negatives.
        record.looked_at = "annotations" in document
        record.columns["source_id"] = image_id
        if records.setdefault(image_id, record).name != name:
            repeated.append(record)
    return records, repeated


def with_shape(box: Box, annotation: dict[str, Any]) -> Box:
    """Add the polygons and the area, by which COCO tells scales. A box stands even if they are damaged."""
    (x1, y1, x2, y2), outline, area = box.corners, annotation.get("segmentation"), annotation.get("area")
    if isinstance(area, int | float) and 0 < area < 1e12 and abs(area - (x2 - x1) * (y2 - y1)) > 0.01:
        box = box._replace(area=area)
    if outline and isinstance(outline, list):
        with suppress(*MALFORMED):
            return box._replace(outline=_around(outline).outline)
    # CVAT writes a rotated box as it was before it was turned about its centre.
    elif isinstance(extra := annotation.get("attributes"), dict) and (
        degrees := parse_number(extra.get("rotation") or 0)
    ):
        return box._replace(corners=enclose_rotated(box.corners, degrees, ((x1 + x2) / 2, (y1 + y2) / 2)), area=None)
    return box


def _corners(annotation: dict[str, Any]) -> Corners:
    bbox, outline = annotation.get("bbox"), annotation.get("segmentation")
    if bbox and (any(bbox) or not outline):
        if len(bbox) != 4:
            raise ValueError(f"its bbox has {len(bbox)} numbers, not 4")
        return corners_of_xywh(*bbox)
    if isinstance(outline, dict):
        from hotcoco import mask

        encoded = mask.frPyObjects(outline, *outline["size"]) if isinstance(outline["counts"], list) else outline
        return corners_of_xywh(*map(float, mask.toBbox(encoded)))
    if not outline:
        raise ValueError("it has neither a bbox nor a segmentation")
    return _around(outline).corners


def _around(polygons: list[Any]) -> Box:
    """Some tools write a lone polygon without the list around it."""
    return outlined("", polygons if isinstance(polygons[0], list) else [polygons], 0)


def to_coco(dataset: Dataset) -> dict[str, Any]:
    """Return a COCO document. Ids count from 1 in row order, since pycocotools takes a match to id 0 for a miss."""
    image_ids = {file: number for number, file in enumerate(dataset.images["file"], start=1)}
    class_ids = {name: number for number, name in enumerate(dataset.classes, start=1)}
    images = [
        {"id": image_ids[file], "file_name": file.rpartition("/")[2], "width": width, "height": height}
        for file, width, height in dataset.images[["file", "width", "height"]].itertuples(index=False)
    ]
    annotations = [
        {
            "id": number,
            "image_id": image_ids[box.file],
            "category_id": class_ids[box.label],
            "bbox": [round(value, 4) for value in (box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1)],
            "area": round(area_of(box), 4),
            "iscrowd": int(box.crowd),
            **({"difficult": 1} if box.difficult else {}),
            **(
                {"segmentation": [piece.round(4).ravel().tolist() for piece in own]} if (own := outline_of(box)) else {}
            ),
        }
        for number, box in enumerate(dataset.boxes.itertuples(), start=1)
    ]
    categories = [{"id": number, "name": name} for name, number in class_ids.items()]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


def write(dataset: Dataset, out: Path) -> None:
    (out / "annotations").mkdir()
    for split, part in dataset.by_split().items():
        name = f"instances_{split}.json" if split else "instances.json"
        (out / "annotations" / name).write_text(json.dumps(to_coco(part)), encoding="utf-8")
