"""The record of whatever was dropped, repaired or doubted."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd


class Finding(NamedTuple):
    """`kind` is a stable key to count by; `file` is empty when the whole dataset is meant."""

    kind: str
    file: str
    message: str


class Findings(list[Finding]):
    """A list that a notebook shows as a table."""

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self, columns=Finding._fields)

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False, max_rows=12, show_dimensions="truncate")


class Highlight(NamedTuple):
    """A box that a finding is about, in pixels of `file`. It is one of the image's own, unless it is `proposed`."""

    file: str
    label: str
    corners: tuple[float, ...]
    proposed: bool = False


class _Highlighted(Finding):
    highlights: tuple[Highlight, ...]


def highlighting(finding: Finding, *highlights: Highlight) -> Finding:
    """Return an equal finding that a report draws with these boxes."""
    result = _Highlighted(*finding)
    result.highlights = highlights
    return result


def highlights_of(finding: Finding) -> tuple[Highlight, ...]:
    return finding.highlights if isinstance(finding, _Highlighted) else ()
