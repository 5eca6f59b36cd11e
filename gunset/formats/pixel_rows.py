"""Text with boxes in pixels: KITTI's and the Open Images toolkit's files, and Keras-YOLO's and MOT's lists."""

import re
from collections.abc import Iterator, Sequence

from gunset.core.file_names import stem_of
from gunset.core.findings import Finding
from gunset.core.images import IMAGE_SUFFIXES
from gunset.formats.records import Box, Record, class_name, corners_of, corners_of_xywh
from gunset.formats.split_names import split_of_label_file
from gunset.formats.text import PATH_AND_NUMBERS, parse_number
from gunset.formats.tree import Tree

_NUMBER = r"[-+]?\d{1,20}(?:[.,]\d*)?(?:[eE][-+]?\d{1,2})?"
_NAMED_ROW = re.compile(rf"\s*([^\W\d].{{0,200}}?)((?:[\s;]+{_NUMBER}){{4,17}})[\s;]*")
_KITTI_NUMBERS, _KITTI_BOX = 14, slice(3, 7)
_SUFFIX = "|".join(re.escape(suffix) for suffix in IMAGE_SUFFIXES)
_LISTED_IMAGE = re.compile(rf"\s*\"?(.{{1,1000}}?(?:{_SUFFIX}))\"?(?:\s+([-\d].*))?\s*", re.I)
_KERAS_BOX = re.compile(rf"(?:{_SUFFIX})\"?[ \t]+-?[\d.]+(?:, ?-?[\d.]+){{4}}(?![,\d])", re.I)
_FRAME = re.compile(r"(\d{1,18})([.,]0*)?")
_ENOUGH_TO_TELL = 10


def format_of(texts: list[str], folders: set[str]) -> str | None:
    """Say whether these files, one for each image, are KITTI's or the toolkit's."""
    lines = [line for text in texts for line in text.splitlines() if line.strip()]
    rows = [
        list(map(parse_number, row[2].replace(";", " ").split())) for row in map(_NAMED_ROW.fullmatch, lines) if row
    ]
    if 2 * len(rows) <= len(lines) or max(map(max, rows)) <= 2:
        return None
    if 2 * sum(len(numbers) >= _KITTI_NUMBERS for numbers in rows) > len(rows):
        return "kitti"
    # Other tools write a name and then a corner and a size, which only now and then look like two corners.
    in_order = sum(x1 <= x2 and y1 <= y2 for x1, y1, x2, y2 in (numbers[-4:] for numbers in rows))
    is_known = len(rows) >= _ENOUGH_TO_TELL or all(folder.lower().endswith("label") for folder in folders)
    return "open-images" if is_known and in_order >= 0.98 * len(rows) else None


def read_named_rows(record: Record, text: str, is_kitti: bool) -> None:
    for number, line in enumerate(text.splitlines(), start=1):
        if line.strip(" \t;\ufeff\x1a"):
            with record.row(number):
                cells = line.replace(";", " ").split()
                # A name can be several words. KITTI's rows can end in a score, and the toolkit's names in a number.
                words = next((at for at, cell in enumerate(cells) if re.fullmatch(_NUMBER, cell)), 0)
                words = words if is_kitti else len(cells) - 4
                name, numbers = " ".join(cells[:words]), cells[words:]
                if words < 1 or (is_kitti and len(numbers) < _KITTI_NUMBERS):
                    raise ValueError(f"cannot read {line.strip()[:60]!r} as a class and a box")
                if name.lower() != "dontcare":  # A region that nobody labelled.
                    corners = corners_of(*(numbers[_KITTI_BOX] if is_kitti else numbers))
                    record.boxes.append(Box(class_name(name), corners, number))


def is_keras_list(text: str) -> bool:
    return _KERAS_BOX.search(text) is not None


def read_keras_list(tree: Tree, file: str, text: str, names: dict[int, str]) -> Iterator[Record]:
    """A line is an image's path and then `x1,y1,x2,y2,class` for each box. A path alone is a negative."""
    split = split_of_label_file(file)
    for number, line in enumerate(text.splitlines(), start=1):
        if not (row := _LISTED_IMAGE.fullmatch(line)):
            if "," in line.strip(" \t,"):
                tree.findings.append(Finding("bad_row", file, f"{file}:{number}: it names no image"))
            continue
        record = Record(file, row[1], tree.index.named(row[1], file, split), split=split)
        for box in (row[2] or "").replace(", ", ",").split():
            with record.row(number):
                if len(cells := box.split(",")) != 5:
                    raise ValueError(f"cannot read {box[:60]!r} as 'x1,y1,x2,y2,class'")
                record.boxes.append(Box(_named(cells[4], names), corners_of(*cells[:4]), number))
        yield record


def is_mot_list(file: str, text: str) -> bool:
    if "gt" not in file.lower().removesuffix(".txt").split("/")[-2:] or PATH_AND_NUMBERS.search(text[:4096]):
        return False
    rows = map(_cells, text[:4096].splitlines())
    return any(6 <= len(cells) <= 10 and all(re.fullmatch(_NUMBER, cell) for cell in cells) for cells in rows)


def _cells(line: str) -> list[str]:
    """Beside semicolons or tabs, a comma is a decimal mark."""
    line = line.replace('"', "").strip().rstrip(",;\t")
    return [cell.strip() for cell in line.split(next((mark for mark in ";\t," if mark in line), None))] or [""]


def read_mot_list(tree: Tree, file: str, text: str, names: dict[int, str]) -> Iterator[Record]:
    """A row is the frame, the track, a corner and a size, whether it counts, and the class. Both count from 1."""
    sequence = re.sub(r"(^|/)(gt/)?[^/]*$", r"\1", file, count=1, flags=re.I)
    frames = tree.images_under(f"{sequence}img1/") or tree.images_under(sequence)
    numbers = _frame_numbers(frames)
    video = dict.fromkeys(("video", "group"), sequence.rstrip("/") or tree.root.name)
    records = {n: Record(file, frame, [frame], columns=dict(video)) for n, frame in zip(numbers, frames, strict=True)}
    for number, line in enumerate(text.splitlines(), start=1):
        cells = _cells(line)
        if whole := _FRAME.fullmatch(cells[0]):
            if (frame := int(whole[1])) not in records:
                records[frame] = Record(file, f"{frame:06}.jpg", [], columns=dict(video))
            with (record := records[frame]).row(number):
                if len(cells) < 6:
                    raise ValueError(f"cannot read {line.strip()[:60]!r} as 'frame,track,x,y,width,height'")
                counts, label = (*map(parse_number, cells[6:8]), 1, 1)[:2]
                # In a row of ten, that cell is a place in the world.
                label = label if len(cells) == 9 or 1 <= label <= len(names) else 1
                name = _named(label - 1, names) if names else f"{label:g}"
                record.boxes.append(Box(name, corners_of_xywh(*cells[2:6]), number, crowd=not counts))
        elif len(cells) > 5 and number > 1 and cells[2][-1:].isdecimal():
            tree.findings.append(Finding("bad_row", file, f"{file}:{number}: it names no frame"))
    yield from records.values()


def _frame_numbers(frames: list[str]) -> Sequence[int]:
    """Go by the numbers in the names, where they count from the start, so that a missing frame shifts no other."""
    stems = list(map(stem_of, frames))
    numbers = [int(number[0]) for stem in stems if (number := re.search(r"\d{1,18}$", stem))]
    if len(set(numbers)) < len(frames) or (min(numbers, default=0) > 1 and not all(map(str.isdecimal, stems))):
        return range(1, len(frames) + 1)
    return [number + 1 for number in numbers] if 0 in numbers else numbers


def _named(cell: str | float, names: dict[int, str]) -> str:
    index = parse_number(cell)
    if index < 0 or not index.is_integer() or (names and index not in names):
        raise ValueError(f"class {index:g} has no name")
    return names.get(int(index), f"{index:.0f}")
