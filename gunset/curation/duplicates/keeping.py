"""Which copy is kept, and whether dropping another would lose anything that its labels say."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gunset.core.boxes import areas, match_boxes
from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.core.groups import join_pairs
from gunset.curation.duplicates.cluster import Comparisons, find_leaders
from gunset.curation.duplicates.geometry import area_ratio, move
from gunset.curation.duplicates.verify import Relation

_MIN_IOU = 0.5
_MIN_VISIBLE_SHARE = 0.5  # A box that a crop has cut down further may be left out of the crop's labels.

_MAX_RIVALS = 8  # Bounds the work when one file was labelled in a thousand ways.


class Labels(NamedTuple):
    """`corners` are shares of the image's sides. Labels are `whole` if what they leave out is not there."""

    folder: str | None
    names: np.ndarray
    corners: np.ndarray
    whole: bool


def gather_labels(image: Any, boxes: Sequence[Any], whole: bool) -> Labels:
    corners = np.array([(box.x1, box.y1, box.x2, box.y2) for box in boxes], float).reshape(-1, 4)
    sides = [max(image.width, 1), max(image.height, 1)] * 2
    return Labels(image.label, np.array([box.label for box in boxes], object), corners / sides, whole)


def describe_disagreement(copy: Labels, kept: Labels, to_kept: np.ndarray) -> str | None:
    """Say how the copy's labels differ from the kept copy's once aligned, or return None if they add nothing."""
    if copy.folder is not None and copy.folder != kept.folder:
        return f"it is labelled {copy.folder} and the other {kept.folder or 'has no such label'}"
    moved = move_boxes(kept.corners, np.linalg.inv(to_kept))
    visible = moved.clip(0, 1)
    expected = (areas(visible) > _MIN_VISIBLE_SHARE * areas(moved)) & (copy.whole and copy.folder is None)
    # A box swells when it is turned, by more one way than the other. So less overlap will do, in either image.
    min_iou = _MIN_IOU * area_ratio(to_kept) / np.abs(to_kept[:2, :2]).sum(axis=1).prod()
    for ours, theirs in ((copy.corners, visible), (move_boxes(copy.corners, to_kept), kept.corners)):
        extra, missing = len(ours), int(expected.sum())
        for name in set(copy.names):
            same = kept.names == name
            matches = match_boxes(ours[copy.names == name], theirs[same], min_iou)
            extra, missing = extra - len(matches), missing - sum(int(expected[same][j]) for _, j, _ in matches)
        if not extra and not missing:
            return None
    return f"{extra} of its {len(copy.names)} boxes and {missing} of the other's {len(kept.names)} have no match"


def move_boxes(corners: np.ndarray, affine: np.ndarray) -> np.ndarray:
    points = move(corners[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2), affine)
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


class Candidate(NamedTuple):
    """One row of a dataset. Candidates sort with the best to keep first."""

    precedence: int
    is_new: bool
    unfitness: int
    has_no_boxes: bool
    file: str
    sha256: str | None
    labels: Labels

    @property
    def priority(self) -> tuple[int, ...]:
        return self[:4]


def choose_copies(
    dataset: Dataset,
    numbers: np.ndarray,
    comparisons: Comparisons,
    precedence: Mapping[str, int],
    frozen: Collection[str],
) -> tuple[dict[int, int], dict[str, str], list[Finding]]:
    """Return the leader of each image that has copies, the kept copy of each file that can go, and findings.

    Being frozen counts only where a frozen file would go. If it always did, freezing a choice could change it.
    """
    alike = comparisons.links(Relation.ALIKE)
    has_rival = (np.isin(numbers, alike) | pd.Series(numbers).duplicated(keep=False).to_numpy()) & (numbers >= 0)
    rows = list(zip(numbers[has_rival].tolist(), _list_candidates(dataset.select(has_rival), precedence), strict=True))
    chosen = _choose(rows, comparisons)
    if endangered := [image for image, row in rows if row.file in frozen and row.file in chosen[1]]:
        families = join_pairs(len(comparisons), alike)
        is_contested = np.isin(families, families[endangered])
        rows = [
            (image, row._replace(is_new=bool(is_contested[image]) and row.file not in frozen)) for image, row in rows
        ]
        return _choose(rows, comparisons)
    return chosen


def _choose(
    rows: list[tuple[int, Candidate]], comparisons: Comparisons
) -> tuple[dict[int, int], dict[str, str], list[Finding]]:
    rivals = defaultdict(list)
    for image, row in rows:
        rivals[image].append(row)
    leaders = find_leaders(comparisons, {image: min(own).priority for image, own in rivals.items()})
    clusters = defaultdict(list)
    for image, row in rows:
        leader = leaders.get(image, image)
        clusters[leader].append((row, comparisons.between(image, leader).affine))
    kept_copies: dict[str, str] = {}
    findings = []
    for leader, members in clusters.items():
        best = min(rivals[leader])
        others = sorted((member for member in members if member[0] is not best), key=lambda member: member[0])
        dropped, found = _drop_copies(best, others)
        kept_copies |= dropped
        findings += found
    return leaders, kept_copies, findings


def _list_candidates(dataset: Dataset, precedence: Mapping[str, int]) -> list[Candidate]:
    boxes = dataset.without_repeats().boxes_by_file()
    candidates = []
    for row, usable in zip(dataset.images.itertuples(index=False), dataset.is_usable, strict=True):
        own = boxes[row.file]
        unfitness = 0 if usable else 3 if row.status == "rejected" else 1 if own or row.label else 2
        labels = gather_labels(row, own, whole=usable)
        candidates.append(
            Candidate(precedence.get(row.file, 0), False, unfitness, not own, row.file, row.sha256, labels)
        )
    return candidates


def _drop_copies(
    best: Candidate, others: Iterable[tuple[Candidate, np.ndarray]]
) -> tuple[dict[str, str], list[Finding]]:
    """Return the kept copy of each one that can go, and findings. Each of `others` comes with its map to `best`."""
    kept_copies, findings = {}, []
    kept: dict[str | None, list[Candidate]] = defaultdict(list)
    for copy, to_best in others:
        rivals = [(best, to_best), *((rival, np.eye(3)) for rival in kept[copy.sha256][:_MAX_RIVALS])]
        # An image with precedence leads its cluster whatever its state, but cannot replace one that is fitter for use.
        reasons = {
            rival.file: describe_disagreement(copy.labels, rival.labels, affine)
            for rival, affine in rivals
            if rival.unfitness <= copy.unfitness
        }
        if stand_in := next((file for file, reason in reasons.items() if reason is None), None):
            kept_copies[copy.file] = stand_in
            findings.append(Finding("copy", copy.file, f"is a copy of {stand_in}"))
            continue
        kept[copy.sha256].append(copy)
        if best.file in reasons:
            findings.append(
                Finding("labels_disagree", copy.file, f"is a copy of {best.file}, but {reasons[best.file]}")
            )
        elif reason := describe_disagreement(best.labels._replace(whole=False), copy.labels, np.linalg.inv(to_best)):
            findings.append(Finding("labels_disagree", best.file, f"is a copy of {copy.file}, but {reason}"))
    return kept_copies, findings
