"""The tables of scores as CSV, Markdown and LaTeX."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from gunset.core.files import write_atomically
from gunset.core.tables import write_csv
from gunset.report.classifier_tables import classifier_tables
from gunset.report.score_plots import Results
from gunset.report.score_tables import Estimate, Table, cell_text, overall_tables, protocol_tables, run_tables

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, LaTeX would read these as its options.
    "[": "{[}",
    "*": "{*}",
    "–": "--",
}


def write_tables(folder: Path, results: Results) -> None:
    runs, classifiers = results.get("baselines", ()), results.get("classifiers")
    tables = (overall_tables(runs) if runs else {}) | (classifier_tables(classifiers) if classifiers else {})
    for run in runs:
        for key, table in run_tables(run).items():
            header = ["Model", *table.header]
            while key in tables and tables[key].header != header:  # A confusion matrix over other classes.
                key += "_other"
            joined = tables.setdefault(key, Table(table.title, header, []))
            joined.rows.extend([run["name"], *row] for row in table.rows)
    for summary in results.get("protocols", ()):
        for number, table in enumerate(protocol_tables(summary), start=1):
            tables["-".join([f"protocol-{number:02}", *re.findall(r"[a-z\d]+", table.title.lower()[:60])])] = table
    for key, table in tables.items():
        write_csv(_numbers(table), folder / f"{key}.csv")
        write_atomically(folder / f"{key}.md", _markdown(table).encode(errors="replace"))
        write_atomically(folder / f"{key}.tex", _latex(table).encode(errors="replace"))


def _numbers(table: Table) -> pd.DataFrame:
    """Return the table unrounded, with two more columns for each interval."""

    def spread(cell: Any) -> list[Any]:
        return [cell.value, *(cell.interval or (None, None))] if isinstance(cell, Estimate) else [cell]

    header = [
        name + end
        for name, cell in zip(table.header, table.rows[0], strict=True)
        for end in ("", " low", " high")[: len(spread(cell))]
    ]
    rows = [[value for cell in row for value in spread(cell)] for row in table.rows]
    # A confusion matrix has users' classes in its header, which a spreadsheet must not run as formulas.
    return pd.DataFrame(rows, columns=[re.sub(r"^(?=[=+@-])", "'", name) for name in header], dtype=object)


def _lines(table: Table) -> list[list[str]]:
    return [[" ".join(cell_text(cell).split()) for cell in row] for row in (table.header, *table.rows)]


def _markdown(table: Table) -> str:
    header, *rows = ([re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", cell) for cell in line] for line in _lines(table))
    rule = ["---" if isinstance(cell, str) else "---:" for cell in table.rows[0]]
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *rows))


def _latex(table: Table) -> str:
    escapes = str.maketrans(_LATEX)
    header, *rows = (" & ".join(cell.translate(escapes) for cell in line) + r" \\" for line in _lines(table))
    columns = "".join("l" if isinstance(cell, str) else "r" for cell in table.rows[0])
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", "\\end{tabular}\n"]
    )
