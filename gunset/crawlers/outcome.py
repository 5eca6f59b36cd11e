"""What a source gives back: rows for what it gathered, and the reason for whatever it did not."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from gunset.core.findings import Finding

Row = dict[str, Any]


class Failure(Exception):
    """Why one page, picture or video was not gathered. A `final` one is not tried again by a later run."""

    def __init__(self, kind: str, message: str, final: bool = False) -> None:
        super().__init__(kind, message, final)
        self.kind, self.message, self.final = kind, message, final


@dataclass
class Outcome:
    """`stopped` says why the source was given up, though it may hold more."""

    images: list[Row] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    boxes: list[Row] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    stopped: str | None = None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
