"""Checks of boxes and class names, and of labels that a model is sure are wrong."""

from difflib import SequenceMatcher
from itertools import combinations

import numpy as np
import pandas as pd

from gunset.core.boxes import pairwise_iou
from gunset.core.class_names import class_key
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.findings import Finding

_REPEAT_IOU = 0.95
_IMBALANCE = 10
_TYPING_SLIP = 0.82  # One letter wrong in six: `pistol` and `pistal`, but not `handgun` and `shotgun`.
_MOST_NAMES_TO_PAIR, _BOXES_AT_ONCE = 500, 1000

_SURE = 0.6
_ELSEWHERE_IOU, _SAME_OBJECT_IOU, _TIGHT_IOU = 0.1, 0.5, 0.6


def check_labels(dataset: Dataset, min_box_side_px: float) -> list[Finding]:
    counts = pd.concat([dataset.boxes["label"], dataset.images["label"]]).value_counts()
    return [
        *_find_tiny_boxes(dataset.boxes, min_box_side_px),
        *_find_repeated_boxes(dataset.boxes),
        *_find_spellings(counts),
        *_find_imbalance(counts),
        *_find_classes_missing_from_splits(dataset),
    ]


def _find_tiny_boxes(boxes: pd.DataFrame, min_side_px: float) -> list[Finding]:
    sides = np.minimum(boxes["x2"] - boxes["x1"], boxes["y2"] - boxes["y1"])
    return [
        Finding("tiny_box", box.file, f"a {box.label} box is {box.side:.1f} px across; the minimum is {min_side_px:g}")
        for box in boxes.assign(side=sides)[sides < min_side_px].itertuples()
    ]


def _find_repeated_boxes(boxes: pd.DataFrame) -> list[Finding]:
    several = boxes[boxes["file"].duplicated(keep=False)]
    corners, labels = several[CORNERS].to_numpy(), several["label"].to_numpy()
    findings = []
    for file, rows in several.groupby("file").indices.items():
        for start in range(0, len(rows), _BOXES_AT_ONCE):
            later = rows[start : start + _BOXES_AT_ONCE]
            overlap = np.tril(pairwise_iou(corners[later], corners[rows]), start - 1)
            for index in np.flatnonzero(overlap.max(1) >= _REPEAT_IOU):
                names = labels[later[index]], labels[rows[overlap[index].argmax()]]
                message = f"a {names[0]} box repeats a {names[1]} box, at IoU {overlap[index].max():.2f}"
                findings.append(Finding("repeated_box", file, message))
    return findings


def _find_spellings(counts: pd.Series) -> list[Finding]:
    return [
        Finding("class_spelling", "", f"'{a}' ({counts[a]:,}) and '{b}' ({counts[b]:,}) differ only in spelling")
        for a, b in combinations(counts.index[:_MOST_NAMES_TO_PAIR], 2)
        if _are_one_word(class_key(a), class_key(b))
    ]


def _are_one_word(a: str, b: str) -> bool:
    if a in (b, f"{b}s", f"{b}es") or b in (f"{a}s", f"{a}es") or {a, b} == {"knife", "knives"}:
        return True
    # M16 and M14 are different guns.
    if any(character.isdecimal() for character in a + b) or abs(len(a) - len(b)) > 1:
        return False
    return (len(a) > 4 and sorted(a) == sorted(b)) or SequenceMatcher(None, a, b).ratio() >= _TYPING_SLIP


def _find_imbalance(counts: pd.Series) -> list[Finding]:
    return [
        Finding(
            "class_imbalance",
            "",
            f"{name} has {count:,} examples, and {counts.idxmax()} {counts.max() / count:.0f} times as many",
        )
        for name, count in counts.items()
        if counts.max() >= _IMBALANCE * count
    ]


def _find_classes_missing_from_splits(dataset: Dataset) -> list[Finding]:
    if dataset.images["split"].isna().all():
        return []
    held = {
        split: {*part.boxes["label"].unique(), *part.images["label"].dropna().unique()}
        for split, part in dataset.by_split().items()
        if split
    }
    everywhere = set().union(*held.values())
    return [
        Finding("class_not_in_split", "", f"{split} has no example of {name}")
        for split, names in held.items()
        for name in sorted(everywhere - names)
        if names
    ]


def find_label_errors(dataset: Dataset, predictions: pd.DataFrame) -> list[Finding]:
    """Report likely missing boxes, wrong classes and loose boxes, worst first. Predictions use the dataset's names."""
    labelled = dataset.boxes_by_file()
    scored = []
    for file, found in predictions[predictions["score"] >= _SURE / 2].groupby("file"):
        boxes = labelled[file]
        overlaps = pairwise_iou(found[CORNERS], [box[2:6] for box in boxes])
        agrees = found["label"].to_numpy()[:, None] == np.array([box.label for box in boxes], dtype=object)
        # A box that the model also finds, well placed and of its class, is not in doubt.
        settled = set(np.flatnonzero(((overlaps >= _TIGHT_IOU) & agrees).any(0)))
        for prediction, overlap in sorted(
            zip(found.itertuples(), overlaps, strict=True), key=lambda pair: -pair[0].score
        ):
            if prediction.score < _SURE:
                break
            place = f"{prediction.x1:.0f}, {prediction.y1:.0f}"
            seen = f"the model sees a {prediction.label} (score {prediction.score:.2f}) at {place}"
            if overlap.max(initial=0) < _ELSEWHERE_IOU:
                scored.append((prediction.score, Finding("missing_box", file, f"{seen}, where there is no box")))
            elif (nearest := overlap.argmax()) not in settled:
                settled.add(nearest)
                box, iou = boxes[nearest], overlap[nearest]
                if box.label != prediction.label and iou >= _SAME_OBJECT_IOU:
                    scored.append(
                        (prediction.score, Finding("wrong_class", file, f"{seen}, which is labelled {box.label}"))
                    )
                elif box.label == prediction.label:
                    message = f"{seen}, and the box overlaps it by only IoU {iou:.2f}"
                    scored.append((prediction.score * (1 - iou), Finding("loose_box", file, message)))
    return [finding for _, finding in sorted(scored, key=lambda pair: -pair[0])]
