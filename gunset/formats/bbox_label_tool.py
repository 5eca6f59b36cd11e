"""BBox-Label-Tool: a count, then a row of pixel corners for each box, with or without a class name."""

import re
from pathlib import Path

from gunset.core.boxes import whole_pixels
from gunset.core.dataset import Dataset
from gunset.core.file_names import stem_of
from gunset.formats.records import Box, Record, class_name, corners_of

_YOLO_ROW = re.compile(r"\s*\d+(\s+[01][.,]\d+){4}\s*")


def recognises(text: str) -> bool:
    first, *rows = text.strip().splitlines()
    return first.strip().isdecimal() and not any(_YOLO_ROW.fullmatch(row) for row in rows)


def read(record: Record, text: str) -> None:
    rows = [(number, line.strip()) for number, line in enumerate(text.splitlines(), start=1) if line.strip()]
    count = rows.pop(0) if rows and rows[0][1].isdecimal() else None
    # The tool saves a count of 0 for an image that was passed over, guns and all.
    record.looked_at = False
    for number, line in rows:
        with record.row(number):
            cells = line.split(maxsplit=4)
            if len(cells) < 4:
                raise ValueError(f"cannot read {line!r} as 'x1 y1 x2 y2 class'")
            record.boxes.append(Box(class_name(cells[4]) if cells[4:] else "0", corners_of(*cells[:4]), number))
    if count and float(count[1]) > len(rows):
        record.bad_rows.append(f"{record.place(count[0])}: it announces {count[1]} boxes but has {len(rows)}")


def image_folder(split: str | None) -> str:
    return f"Images/{split}" if split else "Images/001"


def write(dataset: Dataset, out: Path) -> None:
    for file, boxes in dataset.boxes_by_file().items():
        rows = [" ".join([*map(str, whole_pixels((b.x1, b.y1, b.x2, b.y2))), *b.label.split()]) for b in boxes]
        folder = out / file.rpartition("/")[0].replace("Images", "Labels", 1)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{stem_of(file)}.txt").write_text("\n".join([str(len(rows)), *rows, ""]), encoding="utf-8")
