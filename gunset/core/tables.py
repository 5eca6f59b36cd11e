"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gunset.core.files import write_atomically
from gunset.core.findings import Finding

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
# A leading minus counts only with an operator after it, so that names such as `-CoIhl3puuI_30.jpg` stay as they are.
_FORMULA = re.compile(r"'*(?:[=+@\t\r]|-.*[(|!=+*&^])", re.DOTALL)


def write_rows(header: Iterable[str], rows: Iterable[Iterable[Any]], path: Path) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_escape(cell) for cell in row] for row in rows)
    write_atomically(path, text.getvalue().encode(errors="backslashreplace"))


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    write_rows(table.columns, table.astype(object).where(table.notna(), None).itertuples(index=False), path)


def write_findings(findings: list[Finding], path: Path) -> None:
    write_rows(Finding._fields, findings, path)


def unescape_cell(cell: str) -> str:
    """Undo what `write_rows` does to text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
