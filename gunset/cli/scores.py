"""The options and output that `train`, `evaluate` and `distort` share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gunset.cli.printing import print_json, print_table

Suite = Annotated[
    Literal["paper", "camera", "all", "none"] | None,
    typer.Option(help="The paper's 17 conditions, what cameras do, both, or clean alone."),
]
Conditions = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A condition, such as blur-9. Repeat it.")]
ReferencePx = Annotated[
    int | None, typer.Option(help="The longer side at which to distort.", show_default="416, or a larger model's")
]
Device = Annotated[str | None, typer.Option(help="cpu, mps or GPUs' numbers.", show_default="the fastest")]
UseCache = Annotated[bool, typer.Option(help="Keep predictions and picture comparisons for the next run.")]


def parse_pairs(pairs: list[str] | None, option: str) -> dict[str, str]:
    parts = [[side.strip() for side in pair.split("=", 1)] for pair in pairs or ()]
    for sides in parts:
        if len(sides) < 2 or not all(sides):
            raise typer.BadParameter(f"write it as a=b, not {'='.join(sides)!r}", param_hint=option)
    return dict(parts)


def print_scores(result: dict[str, Any], as_json: bool, written: list[Path]) -> None:
    if as_json:
        print_json(result)
        return
    from gunset.report.score_tables import Table, caveats, cell_text, overall_tables, run_tables

    def show(table: Table) -> None:
        print_table([table.header, *([cell_text(cell) for cell in row] for row in table.rows)])
        typer.echo()

    runs = [result, *result["others"]]
    for run in runs:
        pictures = " ".join(filter(None, [f"{run['pictures']:,}", run["split"], "pictures"]))
        typer.echo(f"{run['name']}: {pictures} in {run['groups']:,} groups; brackets hold 95% intervals\n")
        for key in ("classes", "thresholds", *["conditions"] * (len(run["conditions"]) > 1)):
            show(run_tables(run)[key])
    for table in overall_tables(runs).values():
        show(table)
    for run in runs:
        for caveat in caveats(run):
            typer.echo(f"Note on {run['name']}: {caveat}")
    for path in written:
        typer.echo(f"Wrote {path}")
