"""The filter language, as in `source:cctv* label:rifle,shotgun -split:test`. It is parsed, and never evaluated."""

import re
from collections.abc import Callable, Collection
from fnmatch import translate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from gunset.core.boxes import SCALES, coco_scales
from gunset.core.class_names import class_key
from gunset.core.errors import GunsetError, suggest

if TYPE_CHECKING:
    from gunset.core.dataset import Dataset

KEYS = ("split", "source", "tag", "label", "status", "finding", "size", "file")
_STATUSES = ("labelled", "negative", "unlabelled", "rejected")
_NO_SPLIT = "none"
_EXAMPLE = 'write terms such as split:test label:rifle,"sub machine gun" -source:cctv*'
_VALUE = r'"[^"]+"|[^\s,"]+'
_TERM = re.compile(rf"\s*(-?)(\w+)\s*:\s*((?:{_VALUE})(?:\s*,\s*(?:{_VALUE}))*)(?!\S)")


class Term(NamedTuple):
    is_negated: bool
    key: str
    values: list[str]


def parse_filter(text: str) -> list[Term]:
    terms, at, text = [], 0, text.strip()
    while at < len(text):
        match = _TERM.match(text, at)
        if match is None or re.match(rf"-?({'|'.join(KEYS)}):", match[3]):
            raise GunsetError(f"The filter cannot be read at '{text[at:].strip()[:40]}'; {_EXAMPLE}.")
        if (key := match[2].lower()) not in KEYS:
            raise GunsetError(f"'{match[2]}' is not a field to filter on; {suggest(key, KEYS)}")
        terms.append(Term(bool(match[1]), key, [value.strip('"') for value in re.findall(_VALUE, match[3])]))
        at = match.end()
    return terms


def matching(dataset: "Dataset", text: str) -> pd.Series:
    """Return which images every term of the filter holds for."""
    if not isinstance(text, str):
        raise GunsetError("A filter is text, such as 'split:test'; give a boolean array to .select() instead.")
    files = dataset.images["file"]
    matches = pd.Series(True, files.index)
    for term in parse_filter(text):
        values, possible = _values_by_file(dataset, term.key)
        is_wanted = _matcher(term, possible)
        wanted = [value for value in values.dropna().unique() if is_wanted(value)]
        matches &= files.isin(values.index[values.isin(wanted)]) != term.is_negated
    return matches


def _values_by_file(dataset: "Dataset", key: str) -> tuple[pd.Series, Collection[str] | None]:
    """Return what each image has under the key and, where a slip can be told from an absence, what any could have."""
    images, boxes = dataset.images.set_index("file"), dataset.boxes.set_index("file")
    match key:
        case "split":
            splits = images["split"].fillna(_NO_SPLIT)
            return splits, dict.fromkeys(["train", "val", "test", _NO_SPLIT, *splits.unique()])
        case "label":
            return pd.concat([boxes["label"], images["label"]]), dataset.classes
        case "status":
            return images["status"], _STATUSES
        case "size":
            return pd.Series(np.array(SCALES)[coco_scales(boxes[["x1", "y1", "x2", "y2"]])], boxes.index), SCALES
        case "tag":
            return images["tags"].dropna().map(
                lambda tags: tags.split("|") if isinstance(tags, str) else tags
            ).explode(), None
        case "finding":
            return pd.Series([each.kind for each in dataset.findings], [each.file for each in dataset.findings]), None
        case "file":
            whole = images.index.to_series()
            return pd.concat([whole, whole.map(lambda file: file.rpartition("/")[2])]), None
    return images[key], None


def _matcher(term: Term, possible: Collection[str] | None) -> Callable[[str], bool]:
    plain = class_key if term.key == "label" else lambda text: text.casefold().replace("\\", "/")
    for value in term.values:
        if possible is not None and "*" not in value and plain(value) not in map(plain, possible):
            remedy = suggest(value, possible) if possible else "it has no classes."
            raise GunsetError(f"This dataset has no {term.key} '{value}'; {remedy}")
    # Only * is special, since file names hold brackets.
    globs = (re.sub(r"[\[?]", r"[\g<0>]", "*".join(map(plain, value.split("*")))) for value in term.values)
    pattern = re.compile("|".join(map(translate, globs)))
    return lambda value: pattern.match(plain(value)) is not None
