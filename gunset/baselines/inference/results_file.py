"""Reading predictions from a COCO results file, or from a folder of YOLO's text files."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from gunset.baselines.inference.prediction import Predictions
from gunset.core.boxes import rescaled
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.file_names import stem_of
from gunset.formats import coco, yolo
from gunset.formats.opening import open_tree
from gunset.formats.records import MALFORMED, Record, cause_of, class_name, corners_of_xywh
from gunset.formats.text import parse_number, read_text
from gunset.formats.tree import Tree
from gunset.formats.yolo_config import is_name_list, read_configs

_ENOUGH_TO_TELL = 10
_TYPES = {"file": object, "label": object} | dict.fromkeys([*CORNERS, "score"], float)
_COLUMNS = list(_TYPES)
_SHAPE = 'a list of {"image_id", "category_id", "bbox": [x, y, width, height], "score"}'


def read_results(
    path: Path, dataset: Dataset, scored: pd.Series, categories: Mapping[str, str], first_class_id: int | None = None
) -> Predictions:
    """Return a file's predictions. Ids are sought among the `scored` images first, since splits can share them.

    `categories` names the category ids, if the dataset has its own.
    """
    if path.is_dir():
        return _read_folder(path, dataset, scored, first_class_id or 0)
    rows = [_row(path, number, entry) for number, entry in enumerate(_entries(path), start=1)]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(_TYPES)
    require_pixels(table, str(path))
    ids = list(table["label"].unique())
    if categories and first_class_id is None and not table["file"].isin(dataset.images["source_id"]).all():
        categories = _as_ultralytics_might_count(path, ids, dataset.classes, categories)
    names = _class_names(path, ids, dataset.classes, categories, first_class_id)
    files = files_named(str(path), list(table["file"].unique()), dataset.images, scored)
    table = table.assign(file=table["file"].map(files), label=table["label"].map(names))
    sizes = dataset.images.set_index("file").loc[table["file"], ["width", "height"]].to_numpy()
    # Corners read as a width and height overshoot the image, and yet each "width" exceeds its x.
    starts, ends = table[["x1", "y1"]].to_numpy(), table[["x2", "y2"]].to_numpy()
    if len(table) >= _ENOUGH_TO_TELL and (ends >= 2 * starts).all() and (ends > 1.1 * sizes).any():
        raise GunsetError(f"The boxes in {path} seem to be corners; write them as [x, y, width, height].")
    return Predictions(list(dict.fromkeys(names.values())) or dataset.classes, None, {"clean": table}, {})


def _read_folder(path: Path, dataset: Dataset, scored: pd.Series, first_class_id: int) -> Predictions:
    """Ultralytics' `save_txt` writes a file for each image in which it found something."""
    tree, names = Tree(path), dict(enumerate(dataset.classes, first_class_id))
    files = [file for file in tree.files(".txt") if not is_name_list(file)]
    if not files:
        raise GunsetError(f"{path} holds no .txt file of predictions; name the folder that save_txt wrote.")
    for config in read_configs(tree):
        names = config.names or names
    by_name = dataset.images.assign(source_id=[stem_of(file) for file in dataset.images["file"]])
    images, rows = files_named(str(path), list(map(stem_of, files)), by_name, scored), []
    sizes = dict(zip(by_name["file"], by_name[["width", "height"]].to_numpy().tolist(), strict=True))
    if len(images) < len(files):
        raise GunsetError(f"{path} holds several files of predictions for one image; name one run's folder.")
    for file, text in zip(files, yolo.as_scored_boxes(list(map(tree.text, files))), strict=True):
        yolo.read(record := Record(file, "", []), text, names, has_keypoints=False)
        if record.bad_rows:
            raise GunsetError(f"{path}/{record.bad_rows[0]}; correct it.")
        for box in record.boxes:
            if box.score is None:
                raise GunsetError(f"{path}/{file} has no scores, which AP needs; predict again with save_conf=True.")
            if max(map(abs, box.corners)) > 2:
                raise GunsetError(f"{path}/{record.place(box.where)}: the box is not in fractions; correct it.")
            image = images[stem_of(file)]
            rows.append((image, box.label, *rescaled(box.corners, (1, 1), sizes[image]), box.score))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(_TYPES)
    return Predictions(list(dict.fromkeys(names.values())), None, {"clean": table}, {})


def _as_ultralytics_might_count(
    path: Path, ids: list[str], classes: list[str], categories: Mapping[str, str]
) -> Mapping[str, str]:
    """A file that ignores the dataset's image ids may ignore its category ids too: Ultralytics counts from 1."""
    from_one, numbers = {str(number): name for number, name in enumerate(classes, 1)}, [i for i in ids if i.isdecimal()]
    fitting = [names for names in (categories, from_one) if all(names.get(number) in classes for number in numbers)]
    if len(fitting) == 2 and any(categories[number] != from_one[number] for number in numbers):
        raise GunsetError(
            f"The category ids in {path} could be the dataset's own or count from 1, as Ultralytics' do; "
            f"add --first-class-id 1, or the id of {classes[0]}."
        )
    return fitting[0] if fitting else categories


def require_pixels(table: pd.DataFrame, subject: str) -> None:
    if len(table) and table[["x2", "y2"]].to_numpy().max() <= 2:
        raise GunsetError(f"{subject} has boxes in fractions of the image; give them in pixels.")


def coco_categories(source: Path, files: pd.Series) -> dict[str, str]:
    """Return the class names by id in the COCO file, of the dataset at `source`, that lists most of these images."""
    tree, chosen = open_tree(source.expanduser())
    stems, best, most = set(map(stem_of, files)), {}, 0
    for file in [chosen] if chosen else tree.files(".json"):
        with suppress(*MALFORMED, RecursionError):
            if coco.recognises(document := json.loads(tree.text(file), strict=False)):
                names = (image.get("file_name") or image.get("coco_url", "") for image in document["images"])
                if (listed := sum(_stem(name) in stems for name in names)) > most:
                    best, most = {coco.coco_id(c["id"]): class_name(c["name"]) for c in document["categories"]}, listed
    return best


def _entries(path: Path) -> list[Any]:
    if not path.is_file():
        raise GunsetError(f"{path} does not exist; name a COCO results file, or a folder of YOLO predictions.")
    try:
        entries = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise GunsetError(f"{path} is not valid JSON ({error}); it should hold {_SHAPE}.") from error
    if not isinstance(entries, list):
        raise GunsetError(f"{path} is not a COCO results file; it should hold {_SHAPE}.")
    return entries


def _row(path: Path, number: int, entry: Any) -> tuple[Any, ...]:
    try:
        image = entry.get("file_name") or entry["image_id"]
        label = entry.get("category_name") or entry["category_id"]
        if not isinstance(entry["bbox"], list) or len(entry["bbox"]) != 4:
            raise ValueError("its bbox is not four numbers")
        (x1, y1, x2, y2), score = corners_of_xywh(*entry["bbox"]), parse_number(entry["score"])
        if x2 < x1 or y2 < y1:
            raise ValueError("its width or height is negative")
        if not 0 <= score <= 1:
            raise ValueError(f"its score is {score:g}, not from 0 to 1")
    except MALFORMED as error:
        cause = cause_of(error) if isinstance(entry, dict) else "not an object"
        raise GunsetError(f"{path}: prediction {number} cannot be read ({cause}); write {_SHAPE}.") from error
    return coco.coco_id(image), coco.coco_id(label), x1, y1, x2, y2, score


def _class_names(
    path: Path, ids: list[str], classes: list[str], categories: Mapping[str, str], first: int | None
) -> dict[str, str]:
    number_of = {text: int(text) for text in ids if re.fullmatch(r"-?\d{1,100}", text)}
    numbers = set(number_of.values())
    if numbers and (first is not None or not categories):
        fits = [start for start in (0, 1) if all(0 <= number - start < len(classes) for number in numbers)]
        if first is None and len(fits) == 2:
            raise GunsetError(
                f"The category ids in {path} could count from 0 or from 1; add --first-class-id 0 or 1 to say "
                f"which stands for {classes[0]}."
            )
        start = first if first is not None else fits[0] if fits else 1
        categories = {str(number): name for number, name in enumerate(classes, start)}
    if unknown := sorted(number for number in numbers if categories.get(str(number)) not in classes):
        known = [f"{number} {name}" for number, name in categories.items() if name in classes]
        raise GunsetError(
            f"{path} has category id {unknown[0]}, and this dataset's are {', '.join(known[:10])}; "
            f"write class names in place of ids, or add --first-class-id with the id that the file gives {classes[0]}."
        )
    return {text: categories[str(number_of[text])] if text in number_of else text for text in ids}


def files_named(path: str, ids: list[str], images: pd.DataFrame, scored: pd.Series) -> dict[str, str]:
    named: dict[str, set[str]] = defaultdict(set)
    for file, source_id in zip(images["file"], images["source_id"], strict=True):
        # Where images have ids of their own, a bare number is an id and never a name.
        for key in {_plain(source_id or stem_of(file)), file, file.rpartition("/")[2]}:
            named[key].add(file)
        if not stem_of(file).isdecimal():
            named[stem_of(file)].add(file)
    ours, files, shared = set(images["file"][scored]), {}, False
    for text in ids:
        slashed = text.replace("\\", "/")
        anywhere = named.get(_plain(slashed)) or named.get(slashed.rpartition("/")[2])
        if not anywhere:
            example = images["source_id"][scored].iloc[0] or stem_of(images["file"][scored].iloc[0])
            raise GunsetError(
                f"{path} has predictions for the image {text}, which this dataset lacks; "
                f"its images have ids like {example}. Name the dataset that the file was made for."
            )
        candidates = sorted(anywhere & ours or anywhere)
        if len(anywhere & ours) > 1:
            raise GunsetError(f"{text} in {path} could be {' or '.join(candidates[:2])}; give its whole file_name.")
        files[text], shared = candidates[0], shared or len(anywhere) > 1
    strays = [text for text, file in files.items() if file not in ours]
    if strays and (shared or len(strays) == len(files)):
        raise GunsetError(
            f"{path} has predictions for images that are not in the scored split, such as {files[strays[0]]}. "
            "Choose the right split with --split."
        )
    return files


def _plain(image_id: str) -> str:
    """Ultralytics writes the stem 0007 as the number 7."""
    return (image_id.lstrip("0") or "0") if image_id.isdecimal() else image_id


def _stem(name: str) -> str:
    return stem_of(name.replace("\\", "/"))
