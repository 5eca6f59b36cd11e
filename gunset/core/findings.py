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
