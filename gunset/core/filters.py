"""The filter language, as in `source:cctv* label:rifle,shotgun -split:test`. It is parsed, and never evaluated."""

import re
from collections.abc import Callable, Collection, Sequence
from copy import copy
from fnmatch import translate
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gunset.core.boxes import SCALES, coco_scales
from gunset.core.class_names import class_key
from gunset.core.errors import GunsetError, suggest

if TYPE_CHECKING:
    from gunset.core.dataset import Dataset

KEYS = ("split", "source", "tag", "label", "status", "finding", "size", "file")
_STATUSES = ("labelled", "negative", "unlabelled", "uncertain", "rejected")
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


def term_for(key: str, value: str) -> str:
    """Return the term that selects a value, in quotes where it needs them."""
    value = value.replace('"', "*")
    return f'{key}:"{value}"' if re.search(r"[\s,:]", value) else f"{key}:{value}"


class _Values(NamedTuple):
    """Image `rows[n]` has the value `names[codes[n]]`. `possible` is given where a slip can be told."""

    rows: np.ndarray
    codes: np.ndarray
    names: list[str]
    plain_names: list[str]
    possible: Collection[str] | None


class FilterIndex:
    """A dataset's values as arrays, each made when a filter first needs it."""

    def __init__(self, dataset: "Dataset") -> None:
        self.dataset = dataset
        self._rows, files = pd.factorize(dataset.images["file"].to_numpy())
        self.files = pd.Index(files, dtype=object)
        self._values: dict[str, _Values] = {}
        self._codes: dict[str, np.ndarray] = {}

    def updated(self, rows: np.ndarray, part: "Dataset", columns: Sequence[str]) -> "FilterIndex":
        """Return the index of the dataset in which these rows have the boxes, findings and `columns` of `part`."""
        stays, fresh, changed = np.ones(len(self.files), bool), FilterIndex(part), copy(self)
        stays[rows] = False
        files, boxes_that_stay = set(fresh.files), stays[self.owners]
        changed.dataset = self.dataset.updated(rows, part, columns, boxes_that_stay)
        changed.dataset.findings = [each for each in self.dataset.findings if each.file not in files] + part.findings
        changed.owners = np.r_[self.owners[boxes_that_stay], rows[fresh.owners]]
        changed._codes = {name: codes for name, codes in self._codes.items() if name not in columns}
        changed._values = dict(self._values)
        for key in changed._values.keys() - {"file", "source"}:
            old, new = changed._values[key], fresh.values(key)
            names = list(dict.fromkeys(old.names + new.names))
            codes = np.array([names.index(name) for name in new.names], int)[new.codes]
            both = np.r_[old.rows[stays[old.rows]], rows[new.rows]], np.r_[old.codes[stays[old.rows]], codes]
            changed._values[key] = _Values(*both, names, list(map(_plainer(key), names)), old.possible)
        return changed

    @cached_property
    def owners(self) -> np.ndarray:
        """The place in `files` of each box's image."""
        return self.files.get_indexer(self.dataset.boxes["file"])

    def matching(self, text: str) -> np.ndarray:
        """Return which images every term of the filter holds for."""
        if not isinstance(text, str):
            raise GunsetError("A filter is text, such as 'split:test'; give a boolean array to .select() instead.")
        matches = np.ones(len(self.files), bool)
        for term in parse_filter(text):
            has_one = np.zeros(len(self.files), bool)
            has_one[self.values(term.key).rows[self._wanted(term)[self.values(term.key).codes]]] = True
            matches &= has_one != term.is_negated
        return matches[self._rows]

    def matching_boxes(self, text: str) -> np.ndarray:
        """Return which boxes lie in a matching image, and themselves have the labels and sizes that it asks for."""
        matches = self.matching(text)[self.owners]
        for term in parse_filter(text):
            if term.key in ("label", "size") and not term.is_negated:
                matches &= self._wanted(term)[self.values(term.key).codes[: len(matches)]]
        return matches

    def counts(self, key: str, among: np.ndarray) -> dict[str, int]:
        """Return how many of the images `among` have each value."""
        rows, codes, names, *_ = self.values(key)
        pairs = np.sort((codes * len(among) + rows)[among[rows]])
        counts = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // max(len(among), 1), minlength=len(names))
        return dict(zip(names, counts.tolist(), strict=True))

    def codes(self, column: str) -> np.ndarray:
        """Return a number for each image's value in a column."""
        if column not in self._codes:
            self._codes[column] = pd.factorize(self.dataset.images[column].to_numpy())[0]
        return self._codes[column]

    def values(self, key: str) -> _Values:
        if key not in self._values:
            rows, values, possible = self._column(key)
            codes, names = pd.factorize(np.asarray(values, object))
            known, names = (codes >= 0) & (rows >= 0), list(map(str, names))
            self._values[key] = _Values(rows[known], codes[known], names, list(map(_plainer(key), names)), possible)
        return self._values[key]

    def _wanted(self, term: Term) -> np.ndarray:
        values = self.values(term.key)
        return np.fromiter(map(bool, map(_pattern(term, values.possible).match, values.plain_names)), bool)

    def _column(self, key: str) -> tuple[np.ndarray, Any, Collection[str] | None]:
        dataset, images, rows = self.dataset, self.dataset.images, self._rows
        match key:
            case "split":
                splits = images["split"].fillna(_NO_SPLIT)
                return rows, splits, dict.fromkeys(["train", "val", "test", _NO_SPLIT, *splits.unique()])
            case "label":
                return np.r_[self.owners, rows], np.r_[dataset.boxes["label"], images["label"]], dataset.classes
            case "status":
                return rows, images["status"], _STATUSES
            case "size":
                scales = coco_scales(dataset.boxes[["x1", "y1", "x2", "y2"]])
                return self.owners, np.array(SCALES, object)[scales], SCALES
            case "tag":
                lists = [
                    tags.split("|") if isinstance(tags, str) else tags for tags in images["tags"].dropna().tolist()
                ]
                tagged = rows[images["tags"].notna()]
                return np.repeat(tagged, list(map(len, lists))), list(chain.from_iterable(lists)), None
            case "finding":
                files = pd.Index([each.file for each in dataset.findings], dtype=object)
                return self.files.get_indexer(files), [each.kind for each in dataset.findings], None
            case "file":
                whole = images["file"].tolist()
                return np.r_[rows, rows], whole + [file.rpartition("/")[2] for file in whole], None
        return rows, images[key], None


def _plainer(key: str) -> Callable[[str], str]:
    return class_key if key == "label" else lambda text: text.casefold().replace("\\", "/")


def _pattern(term: Term, possible: Collection[str] | None) -> re.Pattern[str]:
    plain = _plainer(term.key)
    for value in term.values:
        if possible is not None and "*" not in value and plain(value) not in map(plain, possible):
            remedy = suggest(value, possible) if possible else "it has no classes."
            raise GunsetError(f"This dataset has no {term.key} '{value}'; {remedy}")
    # Only * is special, since file names hold brackets.
    globs = (re.sub(r"[\[?]", r"[\g<0>]", "*".join(map(plain, value.split("*")))) for value in term.values)
    return re.compile("|".join(map(translate, globs)))
