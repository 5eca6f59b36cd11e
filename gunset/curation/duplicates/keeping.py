"""Which images of a cluster may be dropped."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.curation.duplicates.labels import Labels, describe_disagreement, gather_labels

_MAX_RIVALS = 8  # Bounds the work when one file was labelled in a thousand ways.


class Candidate(NamedTuple):
    """One row of a dataset. Candidates sort with the best to keep first."""

    precedence: int
    unfitness: int
    has_no_boxes: bool
    file: str
    sha256: str | None
    labels: Labels

    @property
    def priority(self) -> tuple[int, ...]:
        return self[:3]


def list_candidates(dataset: Dataset, precedence: Mapping[str, int]) -> list[Candidate]:
    boxes = dataset.boxes_by_file()
    candidates = []
    for row, usable in zip(dataset.images.itertuples(index=False), dataset.is_usable, strict=True):
        own = boxes[row.file]
        unfitness = 0 if usable else 3 if row.status == "rejected" else 1 if own or row.label else 2
        labels = gather_labels(row, own, whole=usable)
        candidates.append(Candidate(precedence.get(row.file, 0), unfitness, not own, row.file, row.sha256, labels))
    return candidates


def choose_kept_copies(
    best: Candidate, others: Iterable[tuple[Candidate, np.ndarray]]
) -> tuple[dict[str, str], list[Finding]]:
    """Return the kept twin of each copy that can go, and findings. Each of `others` comes with its map to `best`."""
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
