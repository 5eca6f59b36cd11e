"""What a source gives back: rows for what it gathered, and the reason for whatever it did not."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gunset.core.findings import Finding

if TYPE_CHECKING:
    import pandas as pd

    from gunset.core.dataset import Dataset

Row = dict[str, Any]


class Failure(Exception):
    """Why one page, image or video was not gathered. A `final` one is not tried again by a later run."""

    def __init__(self, kind: str, message: str, final: bool = False) -> None:
        super().__init__(kind, message, final)
        self.kind, self.message, self.final = kind, message, final


@dataclass
class Outcome:
    """`stopped` says why the source was given up, though it may hold more. `unread` says why a recrawl saw nothing."""

    images: list[Row] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    boxes: list[Row] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    stopped: str | None = None
    unread: str | None = None


class Gathered:
    """A folder's images, in order of file name. pandas takes longer to load than a short video, so it waits."""

    def __init__(self, outcome: Outcome, folder: Path) -> None:
        rows = (row | {"path": str(folder / row["file"])} for row in outcome.images)
        self.rows = sorted(rows, key=lambda row: row["file"])
        self.findings = sorted(set(outcome.findings))
        self._boxes, self._classes = outcome.boxes, outcome.classes

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def dataset(self) -> "Dataset":
        from gunset.core.dataset import Dataset

        return Dataset.from_rows(self.rows, self._boxes, self._classes, self.findings)

    @property
    def images(self) -> "pd.DataFrame":
        return self.dataset.images


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
