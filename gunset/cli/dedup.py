"""`gunset dedup`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import Classes, DatasetPath, ImageSize, Scheduler, Workers, print_written, reading_options

_DISAGREEMENTS_SHOWN = 5


def dedup(
    path: DatasetPath,
    csv: Annotated[Path | None, typer.Option(help="Write each image's cluster, group and verdict here.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the dataset without its copies to this new folder.")] = None,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find copies, and the groups that must stay in one split."""
    table, findings = gunset.dedup(
        path, csv=csv, out=out, workers=workers, scheduler=scheduler, **reading_options(classes, image_size)
    )
    kept, group_sizes = int(table["keep"].sum()), table["group"].value_counts()
    typer.echo(f"Images: {len(table):,}; to keep: {kept:,}; copies to drop: {len(table) - kept:,}.")
    typer.echo(f"Groups: {len(group_sizes):,}; images in the largest: {max(group_sizes, default=0):,}.")
    disagreements = [finding for finding in findings if finding.kind == "labels_disagree"]
    if disagreements:
        typer.echo(f"Copies kept because their labels disagree: {len(disagreements):,}.")
    for finding in disagreements[:_DISAGREEMENTS_SHOWN]:
        typer.echo(f"  {finding.file} {finding.message}")
    if others := Counter(finding.kind for finding in findings if finding.kind not in ("copy", "labels_disagree")):
        typer.echo(f"Other findings: {', '.join(f'{kind} {count:,}' for kind, count in others.most_common())}.")
    print_written(csv, out)
