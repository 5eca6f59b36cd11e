"""The dataset that the app shows, with what is worked out about it in the background."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gunset.app import chores
from gunset.app.background import Background
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.filters import FilterIndex
from gunset.core.findings import Finding, Highlight, highlighting
from gunset.curation.embeddings import LENGTH, Crop

if TYPE_CHECKING:
    from gunset.workspace.live import LiveDataset

MISTAKES = {"miss": "Boxes that the model misses", "false_alarm": "The model's false alarms"}
_COMPARING = "Comparing by looks"
_MOST_UNKNOWN = 0.01  # A few boxes that were just drawn do not hold up a ranking of the rest.


class Pending(Exception):
    """The answer waits for the background task of this title."""


class Detector(NamedTuple):
    weights: Path
    rename: Mapping[str, str]


class Detections(NamedTuple):
    """What the model found in these `files`, under one condition. It knows only these `classes`."""

    files: pd.Series
    boxes: pd.DataFrame
    classes: list[str]
    reference_px: int


class Library:
    """It holds a plain dataset, which never changes, or a workspace's `live` one."""

    def __init__(self, source: "Dataset | LiveDataset", detector: Detector | None = None) -> None:
        self.live = None if isinstance(source, Dataset) else source
        self._plain = FilterIndex(source) if isinstance(source, Dataset) else None
        self.detector, self.background = detector, Background()
        self.detections: dict[str, Detections] = {}
        self._vectors: dict[Crop, np.ndarray] = {}
        self._audit_once = threading.Lock()

    @property
    def index(self) -> FilterIndex:
        index = self.live.index if self.live else self._plain
        assert index is not None
        return index

    @property
    def name(self) -> str:
        return self.live.name if self.live else self.index.dataset.origin.name

    def start_audit(self) -> None:
        """A workspace has its findings from the build."""
        if self.live or not self._audit_once.acquire(blocking=False):
            return
        index = self.index

        def take(audited: tuple[pd.Series, list[Finding]]) -> None:
            self._plain = FilterIndex(replace(index.dataset.assign(group=audited[0]), findings=audited[1]))

        self.background.start("Looking for copies, leaks and faults", chores.audit, [index.dataset], take)

    def row_of(self, index: FilterIndex, file: str) -> int:
        if file not in index.files:
            raise GunsetError(f"{file} is not an image of {self.name}.")
        return index.files.get_loc(file)

    def vectors(self, crops: Sequence[Crop], needed: Sequence[int] = ()) -> np.ndarray:
        """Return the crops' embeddings, once nearly all are known, and those in the places `needed`."""
        nothing = np.zeros(LENGTH, np.float16)
        known = [self._vectors.get(crop, nothing) for crop in crops]
        if missing := [crop for crop, vector in zip(crops, known, strict=True) if vector is nothing and crop.path]:

            def take(found: tuple[list[int], np.ndarray]) -> None:
                self._vectors.update((missing[at], vector) for at, vector in zip(*found, strict=True))

            self.background.start(_COMPARING, chores.embed_crops, [missing], take)
            if len(missing) > _MOST_UNKNOWN * len(crops) or any(known[at] is nothing for at in needed):
                raise Pending(_COMPARING)
        return np.array(known).reshape(-1, LENGTH)

    def mistakes(self, dataset: Dataset, kind: str, condition: str) -> list[Finding]:
        """Return the model's misses or false alarms against today's labels, the surest false alarm first."""
        from gunset.evaluation.counts import PAPER_IOU
        from gunset.evaluation.matching import WRONG, Matcher

        if self.detector is None:
            raise GunsetError("Misses and false alarms are a model's; start 'gunset view' with --model.")
        if condition not in self.detections:
            title, seen = f"Running the model ({condition})", dataset.select(dataset.images["path"].notna())

            def take(found: Any) -> None:
                self.detections[condition] = Detections(seen.images["file"], *found)

            self.background.start(title, chores.detect, [seen, *self.detector, condition], take)
            raise Pending(title)
        files, found, classes, _ = self.detections[condition]
        scored = dataset.select(dataset.images["file"].isin(files)).boxed()
        matcher = Matcher(scored, found)
        matches = matcher.coco(PAPER_IOU)
        if kind == "miss":
            boxes = scored.boxes[matcher.missed(matches) & scored.boxes["label"].isin(classes)]
        else:
            boxes = found.iloc[matcher.predictions.row[matches == WRONG]]
        findings = []
        for file, label, score, *corners in boxes[["file", "label", "score", *CORNERS]].to_numpy().tolist():
            message = f"the model misses a {label}" if kind == "miss" else f"the model sees a {label} ({score:.2f})"
            drawn = Highlight(file, label if kind == "miss" else f"{label} {score:.2f}", tuple(corners), kind != "miss")
            findings.append(highlighting(Finding(kind, file, message), drawn))
        return findings
