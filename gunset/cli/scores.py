"""The options and output that `train`, `evaluate` and `distort` share."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gunset.cli.printing import print_json, print_table
from gunset.core.results import Protocol, Scores

Suite = Annotated[
    Literal["paper", "camera", "all", "none"] | None,
    typer.Option(
        help="'paper' is 17 conditions of blur, noise and the like; 'camera' is motion blur, low light and more."
    ),
]
Conditions = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A condition, such as blur-9. Repeat it.")]
ReferencePx = Annotated[
    int | None,
    typer.Option(
        help="Scale the longer side to this before distorting.", show_default="416, or a model's input size if larger"
    ),
]
Device = Annotated[str | None, typer.Option(help="cpu, mps or GPUs' numbers.", show_default="the fastest")]
Rename = Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename or merge classes.")]
UseCache = Annotated[bool, typer.Option(help="Keep predictions and image comparisons for the next run.")]


def detectors_of(result: Scores) -> list[Scores]:
    return [result, *result["others"]] if "conditions" in result else []


def print_scores(result: Scores, as_json: bool, written: list[Path]) -> None:
    if as_json:
        print_json(result)
        return
    from gunset.report.classifier_tables import classifier_tables
    from gunset.report.score_tables import caveats, overall_tables, run_tables

    runs = detectors_of(result)
    if protocol := result.get("protocol"):
        print_protocol(protocol)
    if not (protocol and protocol["tables"]):
        for run in runs:
            images = " ".join(filter(None, [f"{run['pictures']:,}", run["split"], "images"]))
            typer.echo(f"{run['name']}: {images} in {run['groups']:,} groups; brackets hold 95% intervals\n")
            for key in ("classes", "thresholds", *["conditions"] * (len(run["conditions"]) > 1)):
                _show(run_tables(run)[key])
        classifiers = result.get("classifiers")
        tables = (overall_tables(runs) if runs else {}) | (classifier_tables(classifiers) if classifiers else {})
        for table in tables.values():
            _show(table)
        if "fusion" in result:
            typer.echo(result["summary"])
    elif runs and (gains := overall_tables(runs).get("train_under")):
        _show(gains)
    notes = defaultdict(list)
    for run in runs:
        for caveat in caveats(run):
            notes[caveat].append(run["name"])
    for model in result.get("classifiers", ()):
        if model["leaked"]:
            caveat = f"{model['leaked']:,} test images share a group with another split, and were not scored."
            notes[caveat].append(model["name"])
    for caveat, names in notes.items():
        typer.echo(f"Note on {', '.join(names)}: {caveat}")
    for path in written:
        typer.echo(f"Wrote {path}")


def print_protocol(summary: Protocol) -> None:
    from gunset.report.score_tables import protocol_tables

    paper = f", after “{summary['paper']}”, whose rows come from its own data" if summary["paper"] else ""
    typer.echo(f"Protocol {summary['name']}{paper}. Brackets hold 95% intervals.\n")
    for table in protocol_tables(summary):
        typer.echo(table.title)
        _show(table)
    for title, lines in (("Overridden", summary["overrides"]), ("Deviations", summary["deviations"])):
        if lines:
            typer.echo("\n  - ".join([title, *lines]) + "\n")


def _show(table: Any) -> None:
    from gunset.report.score_tables import cell_text

    print_table([table.header, *([cell_text(cell) for cell in row] for row in table.rows)])
    typer.echo(f"  {table.note}\n" if table.note else "")
