"""Parsing a dataset's JSON, XML and text files, and giving each to the format that knows it."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from gunset.core.errors import GunsetError
from gunset.core.file_names import stem_of
from gunset.core.findings import Finding
from gunset.formats import (
    bbox_label_tool,
    box_csv,
    coco,
    create_ml,
    cvat,
    huggingface,
    label_studio,
    labelme,
    pixel_rows,
    via,
    voc,
    yolo,
)
from gunset.formats.records import MALFORMED, Record
from gunset.formats.split_lists import is_split_list
from gunset.formats.split_names import split_of_folder
from gunset.formats.text import PATH_AND_NUMBERS
from gunset.formats.tree import Tree
from gunset.formats.unread import NAMED_AS_LABELS, note_unread
from gunset.formats.yolo_config import Config, config_for, is_name_list

_FORMATS: dict[str, dict[str, Any]] = {
    ".xml": {"voc": voc, "cvat": cvat},
    ".json": {"coco": coco, "label-studio": label_studio, "labelme": labelme, "via": via, "create-ml": create_ml},
}
_LABELS_MANY = re.compile(r'"(images|annotations|categories|regions|rectanglelabels)"|<annotations')

# VOC's lists, KITTI's cameras, MOT's detections and YOLO's anchors look like labels.
_NOT_LABELS = re.compile(r"imagesets/|(^|/)(calib|planes|oxts)/|(^|/)det/det\.txt$|anchors\.txt$", re.I)
_STARTS_AS_LABELS = re.compile(r"\s*\d[\d.]*(?:[\s,;]+[-+]?\.?\d[\d.eE+-]*){4}")


def read_documents(tree: Tree, files: list[str], classes: list[str]) -> Iterator[tuple[str, Record]]:
    """Yield (format, record) pairs, and add the classes that the files declare to `classes`."""
    for file in files:
        suffix = file[file.rfind(".") :].lower()
        text = tree.text(file).strip()
        try:
            document = _parse_xml(text) if suffix == ".xml" else json.loads(text, strict=False)
        except (ValueError, ParseError, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            problem = f"{file} is not valid {suffix[1:].upper()} ({cause})"
            if candidates := tree.index.beside(file):
                yield next(iter(_FORMATS[suffix])), Record(file, stem_of(file), candidates, bad_rows=[problem])
            elif _LABELS_MANY.search(text) or NAMED_AS_LABELS.search(file.rpartition("/")[2]):
                raise GunsetError(f"{problem}; export or download it again.") from error
            else:
                tree.findings.append(Finding("unread_file", file, problem))
            continue
        name = next((name for name, module in _FORMATS[suffix].items() if module.recognises(document)), None)
        if name is None:
            note_unread(tree, file)
            continue
        try:
            yield from ((name, record) for record in _FORMATS[suffix][name].read(tree, file, document, classes))
        except MALFORMED as error:
            raise GunsetError(f"{file} is not laid out as {name} files are ({error!r}); export it again.") from error


def _parse_xml(text: str) -> Element:
    root = ElementTree.fromstring(text)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def read_label_texts(
    tree: Tree, configs: list[Config], given: list[str] | None, classes: list[str]
) -> Iterator[tuple[str, Record]]:
    """Yield (format, record) pairs, and add the declared classes to `classes`. `given` names beat any file's."""
    lists: list[tuple[str, str, str]] = []
    found = list(_find(tree, lists))
    # An empty file with no image is a label only among other labels.
    folders = {record.label_file.rpartition("/")[0] for record, text in found if record.candidates or text.strip()}
    found = [(record, text) for record, text in found if record.label_file.rpartition("/")[0] in folders]
    sample = [text for _, text in found[:: len(found) // 200 + 1] if text.strip()]
    is_counted = sum(map(bbox_label_tool.recognises, sample)) > len(sample) / 2
    name = "bbox-label-tool" if is_counted else pixel_rows.format_of(sample, folders) or "yolo"
    keypoints = any(config.has_keypoints for config in configs) or yolo.has_visibilities(sample)

    @cache
    def config_of(folder: str) -> Config:
        config = Config("", dict(enumerate(given))) if given else config_for(folder, configs)
        classes.extend(config.names.values())
        return config

    for record, text in found:
        if name == "yolo":
            config = config_of(record.label_file.rpartition("/")[0])
            yolo.read(record, text, config.names, keypoints)
        elif is_counted:
            bbox_label_tool.read(record, text)
        else:
            pixel_rows.read_named_rows(record, text, is_kitti=name == "kitti")
    _refuse_if_mostly_bad([record for record, _ in found])
    records = [(name, record) for record, _ in found]
    for kind, file, text in sorted(lists, key=lambda each: each[0] != "csv"):
        if kind == "csv":
            listed = box_csv.read(tree, file, text, box_csv.name_tables(tree))
        else:
            read_list = pixel_rows.read_mot_list if kind == "mot" else pixel_rows.read_keras_list
            listed = read_list(tree, file, text, config_of(file.rpartition("/")[0]).names)
        records += ((kind, record) for record in listed)
    if not classes and not given and any(box.label.isdecimal() for _, record in records for box in record.boxes):
        message = "no class names were found, so the ids are the names; give them with --classes"
        tree.findings.append(Finding("no_class_names", "", message))
    yield from records


def _find(tree: Tree, lists: list[tuple[str, str, str]]) -> Iterator[tuple[Record, str]]:
    """Yield the files that each label one image, and add to `lists` the format, file and text of those for many."""
    for file in tree.files(".txt"):
        if _NOT_LABELS.search(file):
            continue
        candidates, text = tree.index.beside(file), tree.text(file)
        if not candidates:
            lists_boxes = PATH_AND_NUMBERS.search(text) is not None
            if is_name_list(file) and not lists_boxes:
                continue
            if kind := _kind_of_list(file, text, lists_boxes):
                lists.append((kind, file, text))
                continue
            if is_split_list(file):
                if lists_boxes:
                    note_unread(tree, file)
                continue
            if not _STARTS_AS_LABELS.match(text) and text.strip() not in ("", "0"):
                if lists_boxes or "annotation" in file.lower().rpartition("/")[2]:
                    note_unread(tree, file)
                continue
        split = None if candidates and split_of_folder(candidates[0]) else split_of_folder(file.rpartition("/")[0])
        yield Record(file, stem_of(file), candidates, split=split), text


def _kind_of_list(file: str, text: str, lists_boxes: bool) -> str | None:
    if pixel_rows.is_mot_list(file, text):
        return "mot"
    if pixel_rows.is_keras_list(text):
        return "keras-yolo"
    return "csv" if lists_boxes and box_csv.has_boxes(text) else None


def read_tables(tree: Tree, files: list[str], classes: list[str]) -> Iterator[tuple[str, Record]]:
    """Yield the records of CSV, JSON lines and parquet files."""
    names = box_csv.name_tables(tree) if files else {}
    plain: list[Record] = []
    tables = []
    for file in files:
        text = tree.text(file) if file.lower().endswith((".csv", ".tsv")) else None
        if text is not None and (document := via.from_csv(text)):
            yield from (("via", record) for record in via.read(tree, file, document, classes))
        elif text is not None and (not huggingface.is_metadata(file) or box_csv.has_boxes(text)):
            plain += box_csv.read(tree, file, text, names)
        elif table := huggingface.read_metadata(tree, file):
            tables.append(table)
        else:
            note_unread(tree, file)
    yield from (("huggingface", record) for record in huggingface.read(tree, tables, classes))
    yield from (("csv", record) for record in plain)


def _refuse_if_mostly_bad(records: list[Record]) -> None:
    good = sum(len(record.boxes) for record in records)
    bad = [row for record in records for row in record.bad_rows]
    in_pixels = [row for row in bad if row.endswith(yolo.IN_PIXELS)]
    if len(in_pixels) > good:
        raise GunsetError(
            f"{in_pixels[0]}. The numbers are pixels, and YOLO labels need fractions; "
            "write rows as 'class cx cy w h', divided by the image's width and height."
        )
    if not good and len(bad) > 1:
        raise GunsetError(f"No label file has a row that can be read as a box; correct them, starting at {bad[0]}.")
