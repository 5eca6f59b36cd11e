"""Label Studio's JSON and JSON-MIN exports."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from gunset.core.boxes import Corners, enclose_rotated
from gunset.core.findings import Finding
from gunset.core.images import IMAGE_SUFFIXES
from gunset.formats.records import Box, Record, class_name, corners_of, corners_of_xywh, declared_size, outlined
from gunset.formats.text import parse_number
from gunset.formats.tree import Tree

_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")
_REGION_KEYS = {"x", "points", "rle"}
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and (isinstance(first.get("data"), dict) or "annotation_id" in first)


def read(tree: Tree, file: str, document: list[Any], classes: list[str]) -> Iterator[Record]:
    for number, task in enumerate(document, start=1):
        name = _image_name(task.get("data", task)) if isinstance(task, dict) else None
        if name is None:
            tree.findings.append(Finding("bad_row", file, f"task {number} names no image"))
            continue
        as_uploaded = _UPLOAD_PREFIX.sub("", name.rpartition("/")[2])
        record = Record(file, name, tree.index.named(name, file) or tree.index.named(as_uploaded, file), relative=True)
        with record.row(f"task {number}"):
            annotations = [annotation for annotation in _annotations(task) if not annotation.get("was_cancelled")]
            if len(annotations) > 1:
                message = (
                    f"task {number} has {len(annotations)} annotations; its ground truth or else the last was read"
                )
                tree.findings.append(Finding("several_annotations", file, message))
            record.looked_at = bool(annotations)
            if annotations:
                last = max(annotations, key=lambda a: (bool(a.get("ground_truth")), str(a.get("updated_at", ""))))
                read_results(record, last["result"], f"task {number}")
        yield record


def read_results(record: Record, results: list[Any], task: str) -> None:
    """Add one annotation's regions to a `relative` record."""
    # A form with separate Rectangle and Labels tags gives one region as two results with one id.
    regions: dict[object, dict[str, Any]] = {}
    for number, result in enumerate(results):
        if _REGION_KEYS & result.get("value", {}).keys():
            regions.setdefault(result.get("id", number), {}).update(result["value"])
            record.size = declared_size(result.get("original_width"), result.get("original_height")) or record.size
    # An answer that only ticks a choice does not say that the image is empty.
    record.looked_at = bool(regions) or not results
    for number, region in enumerate(regions.values(), start=1):
        with record.row(where := f"region {number} of {task}"):
            if region.keys() >= {"x", "y"} and not region.keys() & {"height", "radiusX"}:
                record.points.append((parse_number(region["x"]) / 100, parse_number(region["y"]) / 100, where))
                continue
            label = next((region[key][0] for key in _LABEL_KEYS if region.get(key)), None)
            if "points" in region:
                outline = [parse_number(point[axis]) / 100 for point in region["points"] for axis in (0, 1)]
                record.boxes.append(outlined(class_name(label), [outline], where))
            else:
                record.boxes.append(Box(class_name(label), _corners(region, record.size), where))


def _annotations(task: dict[str, Any]) -> list[dict[str, Any]]:
    if "data" in task:
        return task.get("annotations") or task.get("completions") or []
    regions = [item for value in task.values() if isinstance(value, list) for item in value if isinstance(item, dict)]
    # JSON-MIN writes a skipped task just like an empty answer, so neither counts as a negative.
    return [{"result": [{**region, "value": region} for region in regions]}] if regions else []


def _image_name(data: dict[str, Any]) -> str | None:
    addresses = {key: urlsplit(value) for key, value in data.items() if isinstance(value, str)}
    names = {key: parse_qs(url.query).get("d", [unquote(url.path)])[0] for key, url in addresses.items()}
    return next((name for name in names.values() if name.lower().endswith(tuple(IMAGE_SUFFIXES))), names.get("image"))


def _corners(region: dict[str, Any], size: tuple[int, int] | None) -> Corners:
    if "radiusX" in region:
        x, y, across, down = corners_of(region["x"], region["y"], region["radiusX"], region["radiusY"])
        x1, y1, x2, y2 = x - across, y - down, x + across, y + down
    else:
        x, y, *_ = x1, y1, x2, y2 = corners_of_xywh(region["x"], region["y"], region["width"], region["height"])
    degrees = parse_number(region.get("rotation") or 0)
    if degrees and size is None:
        raise ValueError("it is rotated but has no original_width and original_height")
    # The turn is in pixel space, where a percent across and a percent down differ.
    aspect = size[0] / size[1] if size else 1
    x1, y1, x2, y2 = enclose_rotated((x1 * aspect, y1, x2 * aspect, y2), degrees, (x * aspect, y))
    return x1 / aspect / 100, y1 / 100, x2 / aspect / 100, y2 / 100
