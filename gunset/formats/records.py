"""What a reader hands over: one image's labels, as they were written."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gunset.core.boxes import Corners, enclose
from gunset.formats.text import parse_number, storable

# What a row of the wrong shape raises, whichever of its parts is missing or of another type.
MALFORMED = (ValueError, KeyError, TypeError, IndexError, AttributeError, OverflowError)


class Box(NamedTuple):
    """`where` is its line or its place in the label file. Each piece of its `outline` is x, y, x, y and so on."""

    label: str
    corners: Corners
    where: str | int
    crowd: bool = False
    difficult: bool = False
    score: float | None = None
    outline: Sequence[Sequence[float]] = ()
    area: float | None = None


@dataclass(slots=True)
class Record:
    """`candidates` are the images that it may mean. A `relative` record's corners are fractions of the image.

    `points` are marks with no size, with their places in the file. In a box they are keypoints, and elsewhere objects.
    """

    label_file: str
    name: str
    candidates: list[str]
    size: tuple[int, int] | None = None
    split: str | None = None
    relative: bool = False
    looked_at: bool = True
    boxes: list[Box] = field(default_factory=list)
    bad_rows: list[str] = field(default_factory=list)
    points: list[tuple[float, float, str]] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)

    def place(self, where: str | int) -> str:
        return f"{self.label_file}:{where}" if isinstance(where, int) else f"{self.label_file}, {where}"

    @contextmanager
    def row(self, where: str | int) -> Iterator[None]:
        """Read one row inside the block; if it is malformed, only that row is lost."""
        try:
            yield
        except MALFORMED as error:
            self.bad_rows.append(f"{self.place(where)}: {cause_of(error)}")


def cause_of(error: BaseException) -> str:
    return (f"it has no {error}" if isinstance(error, KeyError) else str(error))[:200]


def class_name(value: object) -> str:
    if not isinstance(value, str | int) or not (name := visible(str(value))):
        raise ValueError("it has no class name")
    return unicodedata.normalize("NFC", name)


def visible(text: str) -> str:
    """Return a name without the blanks and unseen marks around it."""
    return storable(text).strip().strip("\0\u200b\ufeff").strip()


def corners_of(*values: object) -> Corners:
    x1, y1, x2, y2 = map(parse_number, values)
    return x1, y1, x2, y2


def corners_of_xywh(*values: object) -> Corners:
    x, y, width, height = corners_of(*values)
    return x, y, parse_number(x + width), parse_number(y + height)  # A sum can overflow.


def corners_of_centre(*values: object) -> Corners:
    x, y, width, height = corners_of(*values)
    return corners_of_xywh(x - width / 2, y - height / 2, width, height)


def outlined(label: str, pieces: Sequence[Sequence[object]], where: str | int) -> Box:
    """Return the box around an object's polygons."""
    outline = [[parse_number(value) for value in piece] for piece in pieces]
    corners = enclose(*([value for piece in outline for value in piece[axis::2]] for axis in (0, 1)))
    return Box(label, corners, where, outline=[piece for piece in outline if len(piece) >= 6])


def join_pieces(boxes: list[Box], groups: list[object]) -> list[Box]:
    """Polygons of one label and group are the visible pieces of one object, which may have a box of its own too."""
    split = {(box.label, group) for box, group in zip(boxes, groups, strict=True) if group is not None and box.outline}
    objects: dict[object, list[Box]] = {}
    for number, (box, group) in enumerate(zip(boxes, groups, strict=True)):
        objects.setdefault((box.label, group) if (box.label, group) in split else number, []).append(box)
    return [
        pieces[0]._replace(
            corners=enclose(*([side for box in pieces for side in box.corners[axis::2]] for axis in (0, 1))),
            outline=[piece for box in pieces for piece in box.outline],
        )
        if len(pieces) > 1
        else pieces[0]
        for pieces in objects.values()
    ]


def declared_size(width: object, height: object) -> tuple[int, int] | None:
    try:
        size = round(parse_number(width)), round(parse_number(height))
    except MALFORMED:
        return None
    return size if min(size) > 0 and max(size) < 2**31 else None


def lower_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in mapping.items()}
