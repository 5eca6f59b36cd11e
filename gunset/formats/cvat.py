"""CVAT's XML, for images and for video."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from gunset.core.boxes import Corners, enclose_rotated
from gunset.core.file_names import stem_of
from gunset.formats.records import (
    Box,
    Record,
    class_name,
    corners_of,
    corners_of_xywh,
    declared_size,
    join_pieces,
    outlined,
)
from gunset.formats.split_names import split_of_label_file, split_of_name
from gunset.formats.text import is_true, parse_number
from gunset.formats.tree import Tree

Shapes = list[tuple[str | None, Element]]  # Each with its label.


def recognises(document: Element) -> bool:
    return document.tag == "annotations" and any(
        document.find(tag) is not None for tag in ("image", "track", "meta//stop_frame")
    )


def read(tree: Tree, file: str, document: Element, classes: list[str]) -> Iterator[Record]:
    names = (label.findtext("name") or "" for label in document.iterfind("meta//labels/label"))
    classes.extend(class_name(name) for name in names if name.strip())
    for image in document.iterfind("image"):
        name = image.attrib["name"]
        split = split_of_name(image.get("subset", "")) or split_of_label_file(file)
        size = declared_size(image.get("width"), image.get("height"))
        record = Record(file, name, tree.index.named(name, file, split), size, split)
        yield _with_shapes(record, [(shape.get("label"), shape) for shape in image if shape.tag != "tag"])

    tracks_by_task = defaultdict(list)
    for track in document.iterfind("track"):
        tracks_by_task[track.get("task_id", ""), split_of_name(track.get("subset", ""))].append(track)
    # Only where there is one task does the file say which frames are whose.
    is_one_task = len(document.findall("meta//stop_frame")) == 1 and len(tracks_by_task) < 2
    frames = sorted(_frames_of_task(tree, file, document)) if is_one_task else []
    sizes = {declared_size(size.findtext("width"), size.findtext("height")) for size in document.iter("original_size")}
    size = sizes.pop() if len(sizes) == 1 else None
    for (task, split), tracks in (tracks_by_task or {("", None): []}).items():
        video = dict.fromkeys(("video", "group"), f"{file} {task}".strip())
        shapes_by_frame, between = _shapes_by_frame(tracks, frames)
        for frame in sorted({*shapes_by_frame, *frames}):
            name = f"frame_{frame:06d}.png"
            record = Record(file, name, tree.index.named(name, file, split), size, split, columns=dict(video))
            if frame in between:
                record.bad_rows.append(f"{record.place(name)}: a track passes through it with no shape")
            yield _with_shapes(record, shapes_by_frame[frame])


def _shapes_by_frame(tracks: list[Element], frames: list[int]) -> tuple[dict[int, Shapes], set[int]]:
    """Also return those of `frames` that lie between a visible shape of a track and its next."""
    shapes_by_frame: dict[int, Shapes] = defaultdict(list)
    between: set[int] = set()
    for track in tracks:
        numbers = [int(shape.attrib["frame"]) for shape in track]
        for shape, frame, following in zip(track, numbers, [*numbers[1:], 0], strict=False):
            if not is_true(shape.get("outside")):
                shapes_by_frame[frame].append((track.get("label"), shape))
                between.update(frames[bisect_right(frames, frame) : bisect_left(frames, following)])
    return shapes_by_frame, between


def _frames_of_task(tree: Tree, file: str, document: Element) -> Iterator[int]:
    """A video's export lists only tracks, but every frame of the task was before the annotator."""
    if document.find("image") is None and (stop := document.findtext("meta//stop_frame")):
        step = re.search(r"step=([1-9]\d*)", document.findtext("meta//frame_filter") or "")
        frames = range(int(document.findtext("meta//start_frame") or 0), int(stop) + 1, int(step[1]) if step else 1)
        for image in tree.images_under(file[: file.rfind("/") + 1]):
            if (number := re.fullmatch(r"frame_(\d{6,12})", stem_of(image), re.I)) and int(number[1]) in frames:
                yield int(number[1])


def _with_shapes(record: Record, shapes: Shapes) -> Record:
    groups: list[object] = []
    for number, (label, shape) in enumerate(shapes, start=1):
        with record.row(where := f"shape {number} of {record.name}"):
            if shape.tag in ("points", "skeleton"):
                marks = [mark for mark in shape.iter("points") if not is_true(mark.get("outside"))]
                points = [point.split(",") for mark in marks for point in mark.attrib["points"].split(";")]
                record.points += [(parse_number(x), parse_number(y), where) for x, y in points]
                continue
            if shape.tag in ("polygon", "polyline"):
                box = outlined(class_name(label), [re.split("[,;]", shape.attrib["points"])], where)
                record.boxes.append(box if shape.tag == "polygon" else box._replace(outline=()))
            else:
                record.boxes.append(Box(class_name(label), _corners(shape), where))
            groups.append(None if shape.get("group_id", "0") == "0" else shape.get("group_id"))
    record.boxes = join_pieces(record.boxes, groups)
    return record


def _corners(shape: Element) -> Corners:
    if shape.tag == "mask":
        return corners_of_xywh(*(shape.attrib[name] for name in ("left", "top", "width", "height")))
    if shape.tag == "ellipse":
        x, y, across, down = corners_of(*(shape.attrib[name] for name in ("cx", "cy", "rx", "ry")))
        box = x - across, y - down, x + across, y + down
    elif shape.tag == "box":
        box = corners_of(*(shape.attrib[name] for name in ("xtl", "ytl", "xbr", "ybr")))
    else:
        raise ValueError(f"a {shape.tag} gives no box")
    return enclose_rotated(box, parse_number(shape.get("rotation", 0)), ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2))
