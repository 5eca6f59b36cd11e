"""Writing a dataset in any format, and saying what the format could not hold."""

import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError, suggest
from gunset.core.executor import map_items
from gunset.core.file_names import safe_name, stem_of
from gunset.core.files import new_folder
from gunset.core.findings import Finding
from gunset.core.tables import write_csv
from gunset.formats import bbox_label_tool, box_csv, class_folders, coco, coverage, provenance, voc, yolo
from gunset.formats.image_files import Placement, place_image
from gunset.formats.outlines import as_one_polygon


def images_folder(split: str | None) -> str:
    return f"images/{split}" if split else "images"


class Format(NamedTuple):
    """`write` gets a dataset whose `file` column says where each image now lies.

    `write_labels` writes no file that would lead a trainer to them, where `write` does.
    """

    write: Callable[[Dataset, Path], None]
    image_folder: Callable[[str | None], str] = images_folder
    flags: tuple[str, ...] = ()
    write_labels: Callable[[Dataset, Path], None] | None = None


FORMATS = {
    "yolo": Format(yolo.write, write_labels=yolo.write_labels),
    "coco": Format(coco.write, flags=("crowd", "difficult")),
    "voc": Format(voc.write, voc.image_folder, flags=("difficult",)),
    "csv": Format(box_csv.write),
    "bbox-label-tool": Format(bbox_label_tool.write, bbox_label_tool.image_folder),
    "folders": Format(class_folders.write_crops),
}


def format_name(name: str) -> str:
    if name.lower() not in FORMATS:
        raise GunsetError(f"gunset cannot write {name!r}; {suggest(name, FORMATS)}")
    return name.lower()


def write(
    dataset: Dataset,
    out: Path,
    to: str | None = None,
    how: str = "copy",
    tables: Mapping[str, pd.DataFrame] | None = None,
    beside: Sequence[Path] = (),
) -> list[Finding]:
    """Write the dataset into the new folder `out`, by default in the format that it was read in.

    Rejected images are left out. Those whose labels are absent or incomplete go to `unlabelled/`,
    where no trainer takes them for background, with the boxes that they have. `tables` are further CSV files, and
    the files `beside` it are copied.
    """
    to = _chosen_format(dataset, to)
    dataset = dataset.select(dataset.images["status"] != "rejected")
    images = dataset.images
    ready, folders = _folders(dataset, to)
    with new_folder(out) as folder:
        placed = place_images(dataset, folder, folders, how)
        FORMATS[to].write(placed.select(ready), folder)
        if to != "folders":
            _write_partial_labels(placed.select(~ready & images["label"].isna()), folder, FORMATS[to])
        listed = placed.images.assign(original=images["file"])[[place is not None for place in folders]]
        if len(listed):
            columns = [*provenance.COLUMNS, *(name for name in provenance.EXPORT_COLUMNS if name in listed)]
            write_csv(listed[["file", "original", "split", *columns]], folder / "manifest.csv")
        for name, table in (tables or {}).items():
            write_csv(table, folder / name)
        for path in beside:
            shutil.copyfile(path, folder / path.name)
    return _losses(dataset, ready, to)


def written_names(dataset: Dataset) -> list[str]:
    """Return the file that `write` would make of each image, apart from its suffix."""
    stems, (_, folders) = (
        _unique_stems(dataset.images["file"].tolist()),
        _folders(dataset, _chosen_format(dataset, None)),
    )
    return [f"{folder}/{stem}.jpg" for folder, stem in zip(folders, stems, strict=True)]


def _chosen_format(dataset: Dataset, to: str | None) -> str:
    return format_name(to or (dataset.format if dataset.format in FORMATS else "coco"))


def _folders(dataset: Dataset, to: str) -> tuple[pd.Series, list[str | None]]:
    """Return which images a trainer may find, and each one's folder."""
    images = dataset.images
    ready = dataset.is_usable & (images["label"].isna() | (to == "folders"))
    return ready, [_folder(*row, to) for row in zip(images["split"], images["label"], ready, strict=True)]


def _write_partial_labels(waiting: Dataset, out: Path, to: Format) -> None:
    begun = waiting.select((waiting.images["status"] != "unlabelled") | ~waiting.images["complete"])
    if not len(begun):
        return
    folder = out / coverage.FOLDER
    folder.mkdir(exist_ok=True)
    begun = begun.renamed({file: file.partition("/")[2] for file in begun.images["file"]}).assign(split=None)
    coverage.write(begun, folder)
    # An image with no box gets no label, which another tool would take for a negative.
    if len(begun.boxes):
        (to.write_labels or to.write)(begun.select(begun.images["file"].isin(begun.boxes["file"])), folder)


def place_images(dataset: Dataset, out: Path, folders: Sequence[str | None], how: str = "copy") -> Dataset:
    """Put each image into its folder under `out`, and return the dataset with `file` saying where.

    An image whose folder is None only gets its new name. Names are unique across all folders.
    """
    stems = _unique_stems(dataset.images["file"].tolist())
    files = [f"{folder}/{stem}" if folder else stem for folder, stem in zip(folders, stems, strict=True)]
    placements = {
        file: Placement(path, f"{out}/{file}", how)
        for file, folder, path in zip(files, folders, dataset.images["path"], strict=True)
        if path and folder is not None
    }
    for folder in {file.rpartition("/")[0] for file in placements}:
        (out / folder).mkdir(parents=True, exist_ok=True)
    suffixes = dict(zip(placements, map_items(place_image, list(placements.values()), "Writing images"), strict=True))
    renamed = {old: new + suffixes.get(new, ".jpg") for old, new in zip(dataset.images["file"], files, strict=True)}
    return dataset.renamed(renamed)


def _folder(split: str | None, label: str | None, is_ready: bool, to: str) -> str | None:
    if not is_ready:
        return f"{coverage.FOLDER}/{split}" if split else coverage.FOLDER
    if to == "folders":
        return f"{split or ''}/{safe_name(label)}".lstrip("/") if label else None
    return FORMATS[to].image_folder(split)


def _unique_stems(files: list[str]) -> list[str]:
    stems = [safe_name(stem_of(file)) for file in files]
    # A label file called classes.txt would be taken for the list of names.
    taken = {stem.casefold() for stem in stems} | {"classes"}
    seen = Counter({"classes": 1})
    for index, stem in enumerate(stems):
        seen[key := stem.casefold()] += 1
        if seen[key] > 1:
            while f"{key}-{seen[key]}" in taken:
                seen[key] += 1
            stems[index] = f"{stem}-{seen[key]}"
            taken.add(stems[index].casefold())
    return stems


def _losses(dataset: Dataset, ready: pd.Series, to: str) -> list[Finding]:
    images, boxes, waiting = dataset.images, dataset.boxes, dataset.select(~ready)
    negatives = int((ready & (images["status"] == "negative")).sum())
    counts = {
        f"boxes lose their {flag} mark": int(boxes[flag].sum())
        for flag in ("crowd", "difficult", "uncertain")
        if flag not in FORMATS[to].flags
    }
    if "outline" in boxes and to not in ("coco", "voc"):
        outlined = boxes[boxes["outline"].notna()].itertuples()
        counts["objects lose their outlines"] = sum(to != "yolo" or as_one_polygon(box) is None for box in outlined)
    counts["boxes lose their scores"] = int(boxes["score"].notna().sum())
    if to == "bbox-label-tool":
        counts["negatives get a count of 0, which reads back as unlabelled"] = negatives
        counts["boxes are rounded to whole pixels"] = int((boxes[CORNERS] % 1 != 0).any(axis=1).sum())
    if to == "folders":
        counts["negatives have nothing to crop and are left out"] = negatives
        counts["boxes become crops, without their place in the image"] = len(boxes) - len(waiting.boxes)
        counts["boxes of partly labelled images are left out"] = len(waiting.boxes)
    counts["images of class folders have no boxes, and lose their class"] = int(waiting.images["label"].notna().sum())
    counts["images lack complete boxes and lie in unlabelled/, where no trainer looks"] = len(waiting)
    return [Finding("not_written", "", f"As {to}, {count:,} {what}") for what, count in counts.items() if count]
