"""Hugging Face datasets: an image folder with its `metadata` file, or parquet files that hold the images too."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import yaml

from gunset.core.boxes import Corners
from gunset.core.errors import GunsetError
from gunset.core.file_names import safe_name, stem_of
from gunset.core.findings import Finding
from gunset.core.images import SUFFIX_OF_FORMAT, format_of, header_or_reason
from gunset.formats import coco
from gunset.formats.archive import scratch_folder
from gunset.formats.records import MALFORMED, Box, Record, class_name, corners_of, corners_of_centre, corners_of_xywh
from gunset.formats.split_names import split_of_label_file
from gunset.formats.text import is_true, parse_table
from gunset.formats.tree import Tree

Row = dict[str, Any]
Table = tuple[str, list[Row], list[str]]  # Its file, its rows and its class names.
_BOXES = ("bbox", "bboxes", "boxes", "box")
_CLASSES = ("category", "categories", "category_name", "label", "labels", "category_id", "class", "classes", "name")
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = {name: (name,) for name in ("file_name", "objects", "annotations", *_BOXES, *_CLASSES)}
_ROWS_AT_ONCE, _SAMPLED = 500, 300


class _Written(NamedTuple):
    """A box whose four numbers are yet to be understood. `stated` is all that is said of its object."""

    record: Record
    label: str
    numbers: Corners
    stated: Row
    line: int


def is_metadata(file: str) -> bool:
    return re.fullmatch(r"(.*/)?metadata\.(jsonl|csv|parquet)", file, re.I) is not None


def unpack_parquet(tree: Tree, files: list[str]) -> tuple[Tree, list[Table]] | None:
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
            if column is None or table.select(pl.col(column).struct["bytes"]).head(1).collect().null_count().item():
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


def read_metadata(tree: Tree, file: str) -> Table | None:
    """Return the table, unless it is not one of images with their objects or classes."""
    if file.lower().endswith(".parquet"):
        import polars as pl

        with _reading(file):
            rows = pl.read_parquet(tree.path(file), glob=False).to_dicts()
            # `to_parquet` keeps only the path of an image that is a file.
            rows = [
                {"file_name": row["image"]["path"]} | row if isinstance(row.get("image"), dict) else row for row in rows
            ]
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
    return file, rows, (_parquet_names(tree.path(file)) if file.endswith(".parquet") else []) or _card_names(tree)


def read(tree: Tree, tables: list[Table], classes: list[str]) -> list[Record]:
    """The tables are read together, since a small split cannot show by itself how its boxes are written."""
    written: list[_Written] = []
    records = [record for table in tables for record in _read_rows(tree, table, written)]
    classes.extend(name for _, _, names in tables for name in names)
    place = _choose_layout(tree, [each for each in written if "xmin" not in each.stated])
    for record, label, numbers, stated, line in written:
        with record.row(line):
            corners = numbers if "xmin" in stated else place(*numbers)
            record.boxes.append(coco.with_shape(Box(label, corners, line, is_true(stated.get("iscrowd"))), stated))
    return records


def _read_rows(tree: Tree, table: Table, written: list[_Written]) -> Iterator[Record]:
    (file, rows, names), earlier = table, len(written)
    split = split_of_label_file(file)
    for number, row in enumerate(rows, start=1):
        if not isinstance(name := row.get("file_name"), str):
            tree.findings.append(Finding("bad_row", file, f"{file}:{number}: it names no image"))
            continue
        record = Record(file, name, tree.index.named(name, file, split), split=split)
        with record.row(number):
            if "damaged" in row:
                raise ValueError("it is not valid JSON")
            objects = _objects(row)
            record.looked_at = objects is not None
            if objects is None and (label := _first(row, _CLASSES)) not in (None, -1, ""):
                record.columns = {"label": _name(label, names), "status": "labelled"}
            for stated in objects or ():
                with record.row(number):
                    box = [stated[side] for side in _SIDES] if "xmin" in stated else _first(stated, _BOXES)
                    if not isinstance(box, list | tuple) or len(box) != 4:
                        raise ValueError("an object has no bbox of four numbers")
                    label = _name(_first(stated, _CLASSES), names)
                    written.append(_Written(record, label, corners_of(*box), stated, number))
        yield record
    if not names and any(each.label.isdecimal() for each in written[earlier:]):
        tree.findings.append(Finding("no_class_names", file, "has no class names, so the ids are the names"))


def _objects(row: Row) -> list[Row] | None:
    """Objects are a list of each key's values, or a list of objects, in a column of their own or not."""
    objects = _first(row, ("objects", "annotations"))
    if isinstance(objects, list) and all(isinstance(each, dict) for each in objects):
        return objects
    if not isinstance(objects, dict | None):
        raise ValueError("its objects are neither a list of objects nor lists of their values")
    values = objects or row
    if (boxes := _first(values, (*_BOXES, "xmin"))) is None:
        return None if objects is None else [values] * any(objects.values())
    if not isinstance(boxes, list) or (boxes and "xmin" not in values and not isinstance(boxes[0], list | tuple)):
        return [values]
    lists = {key: own for key, own in values.items() if isinstance(own, list) and len(own) == len(boxes)}
    if boxes and _first(values, _CLASSES) is not _first(lists, _CLASSES):
        raise ValueError(f"it has {len(boxes)} boxes, and not as many classes")
    return [dict(zip(lists, each, strict=True)) for each in zip(*lists.values(), strict=True)]


def _choose_layout(tree: Tree, boxes: list[_Written]) -> Callable[..., Corners]:
    """The Hub's guide has a corner and a size, but datasets there also hold two corners, or YOLO's centre and size."""
    sample = boxes[:: len(boxes) // _SAMPLED + 1]
    x, y, across, down = numbers = np.reshape([each.numbers for each in sample], (-1, 4)).clip(-1e9, 1e9).T
    are_fractions, in_order = (numbers <= 1.01).all(), ((x <= across) & (y <= down)).sum() >= 0.95 * len(sample)
    if not sample or not (in_order or are_fractions):
        return corners_of_xywh
    areas = [
        area if isinstance(area := each.stated.get("area"), int | float) and 0 < area < 1e18 else 0 for each in sample
    ]
    for place, implied in ((corners_of_xywh, across * down), (corners_of, (across - x) * (down - y))):
        if not are_fractions and np.isclose(implied, areas, rtol=0.01).mean() > 0.5:
            return place
    width, height = (1, 1) if are_fractions else np.transpose([_size(tree, each.record) for each in sample])
    # Taken for a size, a second corner carries most boxes out of the image.
    outside = (x + across > 1.03 * width) | (y + down > 1.03 * height)
    is_centred = are_fractions and not in_order and ((2 * x >= across - 0.01) & (2 * y >= down - 0.01)).all()
    file = sample[0].record.label_file
    if is_centred:
        if not outside.any():
            raise GunsetError(f"The boxes in {file} could start at a corner or a centre; write them in pixels.")
        return corners_of_centre if outside.mean() > 0.01 else corners_of_xywh
    if not in_order or outside.mean() < 0.1:
        return corners_of_xywh
    if outside.mean() < 0.25 or outside.sum() == 1 < len(sample):
        raise GunsetError(f"The boxes in {file} could be a corner and a size, or two corners; give each its area.")
    return corners_of


def _size(tree: Tree, record: Record) -> tuple[float, float]:
    header = header_or_reason(tree.path(record.candidates[0])) if record.candidates else None
    return header[:2] if isinstance(header, tuple) else (np.inf, np.inf)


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
    """pandas writes a list, a dict or an array as Python does. Only a literal is parsed, and nothing is run."""
    if cell[:1] in ("[", "{"):
        cell = re.sub(r"\barray(?=\()|,\s{0,200}dtype=[^)]{1,20}", "", cell.replace("\xa0", " "))
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            return parse(cell) if cell[:1] in ("[", "{") or cell.isdecimal() else cell or None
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
