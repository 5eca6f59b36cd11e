"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import pandas as pd

from gunset.core.files import write_atomically
from gunset.core.findings import Finding

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
# A leading minus counts only with an operator after it, so that names such as `-CoIhl3puuI_30.jpg` stay as they are.
_FORMULA = re.compile(r"'*(?:[=+@\t\r]|-.*[(|!=+*&^])", re.DOTALL)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table.columns)
    rows = table.astype(object).where(table.notna(), None).itertuples(index=False)
    writer.writerows([_escape(cell) for cell in row] for row in rows)
    write_atomically(path, text.getvalue().encode(errors="backslashreplace"))


def write_findings(findings: list[Finding], path: Path) -> None:
    write_csv(pd.DataFrame(findings, columns=Finding._fields), path)


def unescape_cell(cell: str) -> str:
    """Undo what `write_csv` does to text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
