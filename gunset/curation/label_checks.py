"""Checks of boxes and class names, and of labels that a model is sure are wrong."""

from difflib import SequenceMatcher
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gunset.core.boxes import pairwise_iou
from gunset.core.class_names import class_key
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.findings import Finding, Highlight, highlighting

_IMBALANCE = 10
_TYPING_SLIP = 0.82  # One letter wrong in six: `pistol` and `pistal`, but not `handgun` and `shotgun`.
_MOST_NAMES_TO_PAIR = 500

_SURE = 0.6
_ELSEWHERE_IOU, _SAME_OBJECT_IOU, _TIGHT_IOU = 0.1, 0.5, 0.6


def check_labels(dataset: Dataset, min_box_side_px: float) -> list[Finding]:
    counts = pd.concat([dataset.boxes["label"], dataset.images["label"]]).value_counts()
    return [
        *_find_tiny_boxes(dataset.boxes, min_box_side_px),
        *find_repeated_boxes(dataset),
        *find_repeated_boxes(dataset.without_repeats(), of_one_class=False),
        *_find_no_boxes(dataset, counts),
        *_find_spellings(counts),
        *_find_imbalance(counts),
        *_find_classes_missing_from_splits(dataset),
    ]


def _highlight(box: Any, proposed: bool = False) -> Highlight:
    label = f"model: {box.label} {box.score:.2f}" if proposed else box.label
    return Highlight(box.file, label, (box.x1, box.y1, box.x2, box.y2), proposed)


def _find_tiny_boxes(boxes: pd.DataFrame, min_side_px: float) -> list[Finding]:
    sides = np.minimum(boxes["x2"] - boxes["x1"], boxes["y2"] - boxes["y1"])
    limit = f"the minimum is {min_side_px:g}"
    return [
        highlighting(
            Finding("tiny_box", box.file, f"a {box.label} box is {box.side:.1f} px across; {limit}"), _highlight(box)
        )
        for box in boxes.assign(side=sides)[sides < min_side_px].itertuples()
    ]


def find_repeated_boxes(dataset: Dataset, of_one_class: bool = True) -> list[Finding]:
    repeats, findings = dataset.repeated_boxes(of_one_class), []
    if not repeats:
        return []
    later, earlier = (dataset.boxes.iloc[[repeat[at] for repeat in repeats]].itertuples() for at in (0, 1))
    for box, other, (_, _, iou) in zip(later, earlier, repeats, strict=True):
        if of_one_class or box.label != other.label:
            message = f"a {box.label} box at {box.x1:.0f}, {box.y1:.0f} repeats a {other.label} box, at IoU {iou:.2f}"
            kind = "repeated_box" if of_one_class else "two_classes"
            findings.append(highlighting(Finding(kind, box.file, message), _highlight(other), _highlight(box)))
    return findings


def _find_no_boxes(dataset: Dataset, counts: pd.Series) -> list[Finding]:
    message = f"The dataset names the classes {', '.join(dataset.classes[:10])}, but has no box at all"
    return [Finding("no_boxes", "", message)] if dataset.classes and not len(counts) else []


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
            drawn = [_highlight(prediction, proposed=True)]
            if overlap.max(initial=0) < _ELSEWHERE_IOU:
                finding = Finding("missing_box", file, f"{seen}, where there is no box")
                scored.append((prediction.score, highlighting(finding, *drawn)))
            elif (nearest := overlap.argmax()) not in settled:
                settled.add(nearest)
                box, iou = boxes[nearest], overlap[nearest]
                drawn.append(_highlight(box))
                if box.label != prediction.label and iou >= _SAME_OBJECT_IOU:
                    finding = Finding("wrong_class", file, f"{seen}, which is labelled {box.label}")
                    scored.append((prediction.score, highlighting(finding, *drawn)))
                elif box.label == prediction.label:
                    finding = Finding("loose_box", file, f"{seen}, and the box overlaps it by only IoU {iou:.2f}")
                    scored.append((prediction.score * (1 - iou), highlighting(finding, *drawn)))
    return [finding for _, finding in sorted(scored, key=lambda pair: -pair[0])]
