"""Hugging Face datasets: an image folder with its `metadata` file, or parquet files that hold the images too."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import yaml

from gunset.core.errors import GunsetError
from gunset.core.file_names import safe_name, stem_of
from gunset.core.findings import Finding
from gunset.core.images import SUFFIX_OF_FORMAT, format_of, header_or_reason
from gunset.formats.archive import scratch_folder
from gunset.formats.records import MALFORMED, Box, Record, class_name, corners_of, corners_of_centre, corners_of_xywh
from gunset.formats.split_names import split_of_label_file
from gunset.formats.text import parse_table
from gunset.formats.tree import Tree

Row = dict[str, Any]
_BOXES = ("bbox", "bboxes", "boxes", "box")
_CLASSES = ("category", "categories", "category_name", "label", "labels", "category_id", "class", "classes", "name")
_COLUMNS = {name: (name,) for name in ("file_name", "objects", "annotations", *_BOXES, *_CLASSES)}
_ROWS_AT_ONCE, _SAMPLED = 500, 300


def is_metadata(file: str) -> bool:
    return re.fullmatch(r"(.*/)?metadata\.(jsonl|csv|parquet)", file, re.I) is not None


def unpack_parquet(tree: Tree, files: list[str]) -> tuple[Tree, list[tuple[str, list[Row], list[str]]]] | None:
    """If these parquet files hold images, return a tree of those, and each file's rows and class names."""
    import polars as pl

    folder, unpacked, taken = None, [], set[str]()
    for file in files:
        with _reading(file):
            table = pl.scan_parquet(tree.path(file), glob=False, hive_partitioning=False)
            kinds = table.collect_schema().items()
            column = next(
                (name for name, kind in kinds if isinstance(kind, pl.Struct) and "bytes" in kind.to_schema()), None
            )
            if column is None:
                continue
            folder, split, rows = folder or scratch_folder(), split_of_label_file(file) or "images", list[Row]()
            (folder / split).mkdir(exist_ok=True)
            for batch in table.collect_batches(chunk_size=_ROWS_AT_ONCE):
                for row in batch.to_dicts():
                    image = row.pop(column) or {}
                    name = _free_name(split, image, row.get("image_id", len(taken)), taken)
                    with open(f"{folder}/{name}", "xb") as stream:
                        stream.write(image.get("bytes") or b"")
                    rows.append(row | {"file_name": name})
            unpacked.append((file, rows, _parquet_names(tree.path(file)) or _card_names(tree)))
    return (Tree(folder), unpacked) if folder else None


def _free_name(split: str, image: Row, number: object, taken: set[str]) -> str:
    stem = safe_name(stem_of(str(image.get("path") or f"{number}.jpg").replace("\\", "/")))
    name = f"{split}/{stem}"
    name = f"{name}-{len(taken)}" if name.casefold() in taken else name
    taken.add(name.casefold())
    return name + SUFFIX_OF_FORMAT[format_of((image.get("bytes") or b"")[:16]) or "JPEG"]


def read_metadata(tree: Tree, file: str) -> tuple[list[Row], list[str]] | None:
    """Return a table's rows and its class names, unless it is not one of images with their objects or classes."""
    if file.lower().endswith(".parquet"):
        import polars as pl

        with _reading(file):
            rows = pl.read_parquet(tree.path(file), glob=False).to_dicts()
    elif file.lower().endswith(".csv"):
        table = parse_table(tree.text(file), _COLUMNS, ["file_name"]) or []
        rows = [
            {key: _from_cell(cell) if key != "file_name" else cell for key, cell in row.items()} for _, row in table
        ]
    else:
        rows = [_from_line(line) for line in tree.text(file).splitlines() if line.strip()]
    named = [row for row in rows if "file_name" in row]
    if not any(row.keys() & _COLUMNS.keys() - {"file_name", "name"} and "damaged" not in row for row in named):
        return None
    return rows, (_parquet_names(tree.path(file)) if file.endswith(".parquet") else []) or _card_names(tree)


def read(tree: Tree, file: str, rows: list[Row], names: list[str], classes: list[str]) -> Iterator[Record]:
    classes.extend(names)
    split, records, written = split_of_label_file(file), [], []
    for number, row in enumerate(rows, start=1):
        if not isinstance(name := row.get("file_name"), str):
            tree.findings.append(Finding("bad_row", file, f"{file}:{number}: it names no image"))
            continue
        records.append(record := Record(file, name, tree.index.named(name, file, split), split=split))
        with record.row(number):
            if "damaged" in row:
                raise ValueError("it is not valid JSON")
            objects = _objects(row)
            record.looked_at = objects is not None
            if objects is None and (label := _first(row, _CLASSES)) not in (None, -1, ""):
                record.columns = {"label": _name(label, names), "status": "labelled"}
            for box, label in objects or ():
                with record.row(number):
                    written.append((record, _name(label, names), corners_of(*box), number))
    place = _choose_layout(tree, file, [(record, numbers) for record, _, numbers, _ in written])
    for record, label, numbers, number in written:
        with record.row(number):
            record.boxes.append(Box(label, place(*numbers), number))
    if not names and any(label.isdecimal() for _, label, _, _ in written):
        tree.findings.append(Finding("no_class_names", file, "has no class names, so the ids are the names"))
    yield from records


def _objects(row: Row) -> list[tuple[Any, Any]] | None:
    """Objects are a list of each key's values, or a list of objects, in a column of their own or not."""
    objects = _first(row, ("objects", "annotations"))
    if isinstance(objects, list):
        return [(_first(each, _BOXES), _first(each, _CLASSES)) for each in objects]
    if (boxes := _first(objects or row, _BOXES)) is None:
        return None if objects is None else [] if not any(objects.values()) else [(None, None)]
    labels = _first(objects or row, _CLASSES)
    if boxes and not isinstance(boxes[0], list | tuple):
        return [(boxes, labels)]
    if labels is not None and len(labels) != len(boxes):
        raise ValueError(f"it has {len(boxes)} boxes and {len(labels)} classes")
    return list(zip(boxes, labels or [0] * len(boxes), strict=True))


def _choose_layout(tree: Tree, file: str, boxes: list[tuple[Record, tuple[float, ...]]]) -> Any:
    """The Hub's guide has a corner and a size, but datasets there also hold two corners, or YOLO's centre and size."""
    are_fractions = all(max(numbers) <= 1.01 for _, numbers in boxes)
    could_be_corners = all(x <= across and y <= down for _, (x, y, across, down) in boxes)
    if not boxes or not (could_be_corners or are_fractions):
        return corners_of_xywh
    overshoots = 0
    for record, (x, y, across, down) in (sample := boxes[:: len(boxes) // _SAMPLED + 1]):
        size: Any = (1, 1) if are_fractions else record.candidates and header_or_reason(tree.path(record.candidates[0]))
        overshoots += isinstance(size, tuple) and (x + across > 1.03 * size[0] or y + down > 1.03 * size[1])
    if could_be_corners and (overshoots or len(boxes) >= 30):
        return corners_of
    if are_fractions and not could_be_corners:
        is_centred = all(2 * x >= across - 0.01 and 2 * y >= down - 0.01 for _, (x, y, across, down) in boxes)
        if is_centred and not overshoots:
            raise GunsetError(f"The boxes in {file} could start at a corner or a centre; write them in pixels.")
        return corners_of_centre if is_centred and overshoots > len(sample) / 100 else corners_of_xywh
    return corners_of_xywh


def _first(row: Row, keys: Iterable[str]) -> Any:
    return next((row[key] for key in keys if row.get(key) is not None), None)


def _name(label: Any, names: list[str]) -> str:
    if str(label) not in names and (whole := re.fullmatch(r"(-?\d{1,9})(\.0*)?", str(label))):
        label = int(whole[1])  # pandas makes 0.0 of a 0 in a column that has gaps.
    if names and isinstance(label, int):
        if not 0 <= label < len(names):
            raise ValueError(f"class {label} has no name")
        return names[label]
    return class_name(0 if label is None else label)


def _from_line(line: str) -> Row:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line, strict=False), dict):
            return row
    name = re.search(r'"file_name"\s*:\s*"([^"]+)"', line)
    return {"file_name": name[1], "damaged": True} if name else {}


def _from_cell(cell: str) -> Any:
    """pandas writes a list or a dict as Python does. Only a literal is parsed, and nothing is run."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            return parse(cell.replace("\xa0", " ")) if cell[:1] in ("[", "{") or cell.isdecimal() else cell or None
    return cell


def _parquet_names(path: str) -> list[str]:
    import polars as pl

    with suppress(*MALFORMED, RecursionError):
        return _find_names(json.loads(pl.read_parquet_metadata(path)["huggingface"]))
    return []


def _card_names(tree: Tree) -> list[str]:
    for file in (name for name in ("README.md", "dataset_infos.json") if name in tree.files(".md", ".json")):
        text = tree.text(file)
        with suppress(*MALFORMED, RecursionError, yaml.YAMLError):
            header = text.split("---")[1] if file == "README.md" else text
            if "*" not in header and (names := _find_names(yaml.load(header, Loader=yaml.BaseLoader))):  # No aliases.
                return names
    return []


def _find_names(features: Any, key: str = "") -> list[str]:
    """Return the names of the first `ClassLabel`, wherever the library has nested it under a class's key."""
    if isinstance(features, list):
        return next(filter(None, (_find_names(each, key) for each in features)), [])
    if not isinstance(features, dict):
        return []
    key = features["name"] if isinstance(features.get("name"), str) else key
    if key in _CLASSES and (names := features.get("names")):
        return [class_name(name) for name in (names.values() if isinstance(names, dict) else names)]
    keys = {name: name if name in _CLASSES else key for name in features}
    return next(filter(None, (_find_names(features[name], own) for name, own in keys.items())), [])


@contextmanager
def _reading(file: str) -> Iterator[None]:
    import polars as pl

    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, *MALFORMED) as error:
        cause = str(error).partition("\n")[0][:200]
        raise GunsetError(
            f"{file} cannot be read as parquet ({cause}); download it again, with Git LFS if it is in Git."
        ) from error
