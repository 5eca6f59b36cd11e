"""A release's data: one copy of each image, its labels and the manifest; and reading those back."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gunset.core.checksums import file_sha256
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.core.tables import write_csv
from gunset.formats import coco, yolo
from gunset.formats.provenance import ABOUT, refuse_newer_release
from gunset.formats.records import MALFORMED, cause_of, class_name, corners_of, declared_size
from gunset.formats.text import is_true, parse_number, read_table, read_text
from gunset.formats.writing import images_folder, place_images
from gunset.release.detail import fingerprints

MANIFEST, BOXES = "manifest.csv", "boxes.csv"
_MANIFEST_COLUMNS = (
    *("file", "split", "group", "width", "height", "sha256", "source_sha256", "fingerprint", "detail"),
    *("source", "url", "time", "page", "licence", "author", "labelled_by", "labeller"),
)
_BOX_COLUMNS = ("file", "split", "width", "height", "label", *CORNERS, "crowd", "difficult")
_FILE = re.compile(r"images/(train|val|test|fold\d+)/[^/\\:\0]+\.(jpg|png)")


def write_images_and_labels(dataset: Dataset, folder: Path) -> Dataset:
    """Write the images that have a `path`, with labels as YOLO and COCO. Return all, as the release names them."""
    placed = place_images(dataset, folder, [images_folder(split) for split in dataset.images["split"]], how="strip")
    placed = placed.assign(
        path=[path and f"{folder}/{file}" for file, path in placed.images[["file", "path"]].to_numpy()]
    )
    if len(included := placed.select(placed.images["path"].notna())):
        yolo.write(included, folder)
        coco.write(included, folder)
    return placed


def write_data(dataset: Dataset, is_link: pd.Series, folder: Path) -> Dataset:
    """Write the data and its tables, and return the dataset as it was released: a link has no `path`."""
    images = dataset.images
    prints = list(map_items(fingerprints, list(zip(images["path"], is_link, strict=True)), "Taking fingerprints"))
    placed = write_images_and_labels(dataset.assign(path=images["path"].mask(is_link, None)), folder)
    paths = placed.images["path"].dropna()
    placed = placed.assign(
        source_sha256=images["sha256"],
        sha256=pd.Series(list(map_items(file_sha256, paths.tolist(), "Taking checksums")), paths.index, dtype=object),
        fingerprint=[short for short, _ in prints],
        detail=[detail for _, detail in prints],
        # A group can be named for the user's own folders or cameras, so the release numbers them.
        group=[f"group-{number + 1}" for number in images["group"].factorize()[0]],
        **{name: [url and re.sub(r"//[^/]*@", "//", url, count=1) for url in images[name]] for name in ("url", "page")},
    )
    write_csv(placed.images[list(_MANIFEST_COLUMNS)], folder / MANIFEST)
    # A negative is a row with no box.
    boxes = pd.merge(placed.images[list(_BOX_COLUMNS[:4])], placed.boxes, on="file", how="left")
    write_csv(boxes[list(_BOX_COLUMNS)].round(4), folder / BOXES)
    _write_hugging_face_metadata(placed.select(placed.images["path"].notna()), folder)
    return placed


def _write_hugging_face_metadata(dataset: Dataset, folder: Path) -> None:
    for split, part in dataset.by_split().items():
        lines = [
            {
                "file_name": file.rpartition("/")[2],
                "objects": {
                    "bbox": [[round(float(v), 4) for v in (b.x1, b.y1, b.x2 - b.x1, b.y2 - b.y1)] for b in boxes],
                    "label": [box.label for box in boxes],
                },
            }
            for file, boxes in part.boxes_by_file().items()
        ]
        (folder / images_folder(split) / "metadata.jsonl").write_bytes(
            "".join(f"{json.dumps(line)}\n" for line in lines).encode()
        )


def read_release(folder: Path) -> Dataset:
    """Return every image that a release lists, believing nothing in it. One that it does not hold has no `path`."""
    if not (folder / ABOUT).is_file():
        raise GunsetError(f"{folder} has no {ABOUT}; name a folder that 'gunset publish' wrote.")
    refuse_newer_release(folder)
    where = ABOUT
    try:
        about = json.loads(read_text(folder / ABOUT))
        classes, images, boxes, described = [class_name(name) for name in about["classes"]], {}, [], set()
        for line, row in _rows(folder / MANIFEST, _MANIFEST_COLUMNS):
            where = f"{MANIFEST}:{line}"
            images[row["file"]] = _image(row, folder)
        for line, row in _rows(folder / BOXES, _BOX_COLUMNS):
            where = f"{BOXES}:{line}"
            if row["file"] not in images:
                raise ValueError(f"{MANIFEST} does not list its image")
            described.add(row["file"])
            if any(row[name] for name in ("label", *CORNERS)):
                images[row["file"]]["status"] = "labelled"
                boxes.append(_box(row, images[row["file"]], classes))
        where = BOXES
        if lacking := images.keys() - described:  # Or a table that was cut short would turn guns into negatives.
            raise ValueError(f"it has no row for {min(lacking)}")
    except (OSError, RecursionError, *MALFORMED) as error:
        raise GunsetError(
            f"{folder / where} cannot be used ({cause_of(error)}); download the release again."
        ) from error
    return replace(Dataset.from_rows(images.values(), boxes, classes), format="release")


def _rows(path: Path, columns: tuple[str, ...]) -> list[tuple[int, dict[str, str]]]:
    if not path.is_file():
        raise GunsetError(f"{path} is missing; download the release again.")
    return read_table(path, {name: (name,) for name in columns}, required=columns)


def _box(row: dict[str, str], image: dict[str, Any], classes: list[str]) -> dict[str, Any]:
    x1, y1, x2, y2 = corners = corners_of(*(row[name] for name in CORNERS))
    if (label := class_name(row["label"])) not in classes or not (
        0 <= x1 < x2 <= image["width"] and 0 <= y1 < y2 <= image["height"]
    ):
        raise ValueError("its box is of no listed class, or does not lie in its image")
    flags = {name: is_true(row[name]) for name in ("crowd", "difficult")}
    return {"file": row["file"], "label": label, **dict(zip(CORNERS, corners, strict=True)), **flags}


def _image(row: dict[str, str], folder: Path) -> dict[str, Any]:
    named = _FILE.fullmatch(row["file"])
    size = declared_size(row["width"], row["height"])
    if not named or named[1] != row["split"] or not size:
        raise ValueError("its name, split or size is not one that gunset writes")
    path = folder / row["file"]
    is_there = path.is_file() and path.resolve().is_relative_to(folder.resolve())
    time = parse_number(row["time"]) if row["time"] else None
    known = {"path": str(path) if is_there else None, "width": size[0], "height": size[1], "time": time}
    return {name: row[name] or None for name in _MANIFEST_COLUMNS} | known | {"status": "negative"}
