"""Turning records into a Dataset: the conventions that hold for every format."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gunset.core.boxes import pairwise_iou, rescaled
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.executor import map_items
from gunset.core.file_names import stem_of
from gunset.core.findings import Finding, Highlight, highlighting
from gunset.core.images import Header, header_or_reason
from gunset.core.labels import ROUNDING_PX, SAME_OBJECT_IOU, Box, status_of, unmatched
from gunset.formats import coverage, provenance
from gunset.formats.outlines import Shape, shape_within
from gunset.formats.records import Record
from gunset.formats.split_names import split_of_folder
from gunset.formats.text import storable
from gunset.formats.tree import Tree

MAX_BOXES = 3_000  # Checks compare an image's boxes in pairs. Shelves and crowds have several hundred.
_KEYPOINT_MARGIN = 0.25  # Of a box's sides. A muzzle is often marked just past its edge.
Shapes = dict[tuple[str, Box], Shape]
_THINNEST_PX = 0.01  # Any thinner, and it would have no width once it is written.


def assemble(
    tree: Tree, records: Iterable[tuple[str, Record]], image_size: tuple[int, int] | None, only_listed: bool
) -> Dataset:
    """Return the dataset that (format, record) pairs describe. An image's first record is the one that counts."""
    findings: list[Finding] = []
    labelled, imageless = _by_image(tree, records, image_size, findings)
    files = sorted(labelled.keys() - imageless.keys()) if only_listed else tree.images
    unknown = [file for file in files if file not in tree.headers]
    read = dict(zip(unknown, map_items(header_or_reason, list(map(tree.path, unknown)), "Opening images"), strict=True))
    tree.headers.update((file, header) for file, header in read.items() if isinstance(header, Header))
    headers: dict[str, Header | str] = {file: read.get(file) or tree.headers[file] for file in files} | imageless

    images, boxes, written = [], [], coverage.read(tree)
    shapes: Shapes = {}
    formats: Counter[str] = Counter()
    repeats: Counter[tuple[str, str]] = Counter()
    for file, header in sorted(headers.items()):
        if isinstance(header, str):
            findings.append(Finding("unreadable", file, header))
            continue
        image: dict[str, Any] = {
            "file": file,
            "path": None if file in imageless else tree.path(file),
            "width": header.width,
            "height": header.height,
            "split": split_of_folder(file.rpartition("/")[0]),
            "source_id": stem_of(file),
        }
        own, progress, size = labelled.get(file, []), written.get(file), (header.width, header.height)
        own, earlier = _apart_from_ours(file, own, progress, header)
        rows: list[Box] = []
        complete = True
        if own:
            (name, record), *others = own
            rows, complete = _place_boxes(file, record, header, findings, shapes)
            for other_name, other in others:
                repeats[name, other_name] += 1
                complete &= _covers(file, record, rows, other, header, findings)
            # A file that was saved beside ours replaces only the classes that it draws.
            drawn = {box.label for box in rows}
            rows += unmatched([box for box in earlier if box.label not in drawn], rows)
            split = _split(file, [record for _, record in own], findings) or image["split"]
            status = status_of(bool(rows), complete and record.looked_at)
            image |= {"status": status, "complete": complete, "split": split} | record.columns
        is_as_written = progress and complete and (rows or not own) and progress.describes(rows, size)
        if progress and is_as_written:
            image.update(status=progress.status, complete=progress.complete, covered=progress.covered)
        if own:
            formats[name] += not is_as_written  # What the user added says more of the format than what we wrote.
        images.append(image)
        boxes.append(rows)
    is_release = provenance.ABOUT in tree.files(".json")  # It holds its labels in several formats on purpose.
    for (used, unused), count in () if is_release else repeats.items():
        forms = f"in two {used} files; the first by name" if used == unused else f"as {used} and {unused}; {used} ones"
        message = f"{count:,} images have labels {forms} were read"
        findings.append(Finding("labels_twice", "", message))
    dataset = Dataset.from_rows(images, findings=findings).with_box_lists(boxes)
    if shapes:
        found = [
            shapes.get((image["file"], box), Shape()) for image, rows in zip(images, boxes, strict=True) for box in rows
        ]
        dataset.boxes["outline"] = pd.Series([shape.outline for shape in found], dtype=object)
        dataset.boxes["area_share"] = np.array([shape.area_share for shape in found], float)
    dataset.boxes[CORNERS] = dataset.boxes[CORNERS].round(6)  # Or 178 px could come out as 177.99999999999997.
    dataset.format = formats.most_common(1)[0][0] if formats else None
    return dataset


def _by_image(
    tree: Tree, records: Iterable[tuple[str, Record]], image_size: tuple[int, int] | None, findings: list[Finding]
) -> tuple[dict[str, list[tuple[str, Record]]], dict[str, Header]]:
    labelled: dict[str, list[tuple[str, Record]]] = {}
    imageless = {}
    listed: dict[str, set[tuple[Any, ...]]] = {}
    for name, record in records:
        size = record.size or image_size
        if len(record.candidates) == 1:
            file = record.candidates[0]
        elif record.candidates:
            message = f"{record.name} could be {' or '.join(record.candidates[:3])}, so its labels were left out"
            findings.append(Finding("ambiguous_picture", record.label_file, message))
            continue
        elif size and (image_size or not tree.images):
            file = storable(_stand_in_name(record))
            imageless[file] = Header(*size, "JPEG", 1, True)
        else:
            findings.append(Finding("missing_picture", record.label_file, f"its image {record.name} is not there"))
            continue
        found = labelled.setdefault(file, [])
        first = found[0][1] if found and found[0][0] == name else None
        if (
            first
            and name in ("coco", "csv", "create-ml", "huggingface", "keras-yolo")
            and (first.label_file, first.split) == (record.label_file, record.split)
        ):
            # One file has listed the image twice, perhaps spelt two ways, with some boxes under each.
            known = listed[file] = listed.get(file) or {box[:2] for box in first.boxes}
            first.boxes += [box for box in record.boxes if box[:2] not in known]
            known.update(box[:2] for box in record.boxes)
            first.bad_rows += record.bad_rows
        elif first and stem_of(record.label_file) == stem_of(file) != stem_of(first.label_file):
            found.insert(0, (name, record))  # The image's own label file beats one that only names it.
        else:
            found.append((name, record))
    return labelled, imageless


def _apart_from_ours(
    file: str, records: list[tuple[str, Record]], progress: coverage.Progress | None, header: Header
) -> tuple[list[tuple[str, Record]], list[Box]]:
    """Where others stand beside the partial labels that gunset wrote, return those others, and the boxes of ours."""
    for at, (_, record) in enumerate(records if progress and progress.boxes and len(records) > 1 else ()):
        boxes = _place_boxes(file, record, header, [])[0]
        if progress and record.label_file.startswith(progress.folder) and progress.describes(boxes, header[:2]):
            return records[:at] + records[at + 1 :], boxes
    return records, []


def _stand_in_name(record: Record) -> str:
    parts = [*record.label_file.split("/")[:-1], *record.name.replace("\\", "/").split("/")]
    file = "/".join("images" if part == "labels" else part for part in parts if part.strip("."))
    return f"{file}.jpg" if record.name == stem_of(record.label_file) else file


def _place_boxes(
    file: str, record: Record, header: Header, findings: list[Finding], shapes: Shapes | None = None
) -> tuple[list[Box], bool]:
    """Return the boxes in upright pixels, and whether nothing was lost on the way. Add their outlines to `shapes`."""
    width, height = header.width, header.height
    if len(record.boxes) > MAX_BOXES:
        message = f"{record.label_file} gives it {len(record.boxes):,} boxes, over the limit of {MAX_BOXES:,}"
        findings.append(Finding("bad_row", file, message))
        return [], False
    complete = not record.bad_rows
    findings.extend(Finding("bad_row", file, message) for message in record.bad_rows)
    exchanged = record.size == (height, width) and width != height
    as_stored = exchanged and header.orientation > 4
    if record.size and record.size != (width, height) and not as_stored:
        message = f"{record.label_file} declares {record.size[0]}×{record.size[1]}, but the image is {width}×{height}"
        findings.append(Finding("size_mismatch", file, message))
        # Pixel boxes drawn before an image was resized now lie on something else.
        resized = not exchanged and max(abs(record.size[0] - width), abs(record.size[1] - height)) > 2
        complete &= not (resized and record.boxes and not record.relative)

    rows = []
    for box in record.boxes:
        x1, y1, x2, y2 = box.corners
        if record.relative:
            x1, y1, x2, y2 = rescaled(box.corners, (1, 1), (height, width) if as_stored else (width, height))
        if as_stored:
            x1, y1, x2, y2 = _turn_upright(np.array([(x1, y1), (x2, y2)]), header).ravel().tolist()
        x1, x2 = (x1, x2) if x1 <= x2 else (x2, x1)
        y1, y2 = (y1, y2) if y1 <= y2 else (y2, y1)
        if not (x2 - x1 >= _THINNEST_PX and y2 - y1 >= _THINNEST_PX):
            findings.append(
                Finding("empty_box", file, f"{record.place(box.where)}: the box is {x2 - x1:g}×{y2 - y1:g} px")
            )
            complete = False
            continue
        if (overhang := max(-x1, -y1, x2 - width, y2 - height)) > 0:
            x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
            if min(x2 - x1, y2 - y1) < _THINNEST_PX:
                message = f"{record.place(box.where)}: the box lies outside the {width}×{height} image"
                findings.append(Finding("box_outside", file, message))
                complete = False
                continue
            if overhang > ROUNDING_PX:
                message = f"{record.place(box.where)}: the box overhangs by {overhang:.1f} px and was clipped"
                clipped = Highlight(file, box.label, (x1, y1, x2, y2))
                findings.append(highlighting(Finding("box_clipped", file, message), clipped))
        rows.append(Box(box.label, x1, y1, x2, y2, box.crowd, box.difficult, False, box.score))
        if shapes is not None and (box.outline or box.area):
            pieces = [_in_upright_pixels(piece, record, header, as_stored) for piece in box.outline]
            shapes[file, rows[-1]] = shape_within(rows[-1].corners, pieces, None if record.relative else box.area)
    for where in _stray_points(record):
        findings.append(
            Finding("bad_row", file, f"{record.place(where)}: it is a point in no box, so its object has none")
        )
        complete = False
    return rows, complete


def _in_upright_pixels(piece: Sequence[float], record: Record, header: Header, as_stored: bool) -> np.ndarray:
    points, size = np.reshape(piece, (-1, 2)), header[:2]
    if record.relative:
        points = points * (size[::-1] if as_stored else size)
    return (_turn_upright(points, header) if as_stored else points).clip(0, size)


def _stray_points(record: Record) -> list[str]:
    """Return the places in the file of marks that are no keypoints of a box."""
    if not record.points:
        return []
    corners = np.array([box.corners for box in record.boxes]).reshape(-1, 2, 2)
    low, high = corners.min(axis=1), corners.max(axis=1)
    low, high = low - _KEYPOINT_MARGIN * (high - low), high + _KEYPOINT_MARGIN * (high - low)
    strays = (where for *point, where in record.points if not ((low <= point) & (point <= high)).all(axis=1).any())
    return list(dict.fromkeys(strays))


def _turn_upright(stored: np.ndarray, header: Header) -> np.ndarray:
    """Take rows of x and y in an image that is stored on its side."""
    points = stored[:, ::-1]
    return np.where([header.orientation in (6, 7), header.orientation in (7, 8)], header[:2] - points, points)


def _covers(file: str, record: Record, rows: list[Box], other: Record, header: Header, findings: list[Finding]) -> bool:
    """Say whether the labels that were read hold every object of a second record of the image."""
    ours, theirs = ([box.corners for box in boxes] for boxes in (rows, _place_boxes(file, other, header, [])[0]))
    lacking = int((pairwise_iou(theirs, ours).max(axis=1, initial=0) < SAME_OBJECT_IOU).sum())
    if lacking:
        message = f"{other.label_file} has {lacking} boxes that {record.label_file}, which was read, lacks"
        findings.append(Finding("labels_differ", file, message))
    return not lacking


def _split(file: str, records: list[Record], findings: list[Finding]) -> str | None:
    splits = {record.split: record.label_file for record in records if record.split}
    if len(splits) > 1:
        findings.append(Finding("in_two_splits", file, f"is listed by {' and by '.join(splits.values())}"))
    return "train" if "train" in splits else next(iter(splits), None)
