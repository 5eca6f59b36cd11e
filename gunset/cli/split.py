"""`gunset split`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import gunset
from gunset.cli.options import Classes, DatasetPath, ImageSize, Scheduler, Workers, print_written, reading_options
from gunset.cli.printing import print_findings, print_parts


def split(
    path: DatasetPath,
    csv: Annotated[Path | None, typer.Option(help="Write each image's group and split here.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the split dataset to this new folder.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report here.")] = None,
    method: Annotated[Literal["balanced", "folds", "random"], typer.Option(help="How to split.")] = "balanced",
    ratios: Annotated[str | None, typer.Option(help="Train, val and test.", show_default="80,10,10")] = None,
    folds: Annotated[int | None, typer.Option(help="Make this many folds instead.")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives another split.")] = 0,
    group_by: Annotated[
        Literal["video", "folder", "day", "channel"] | None, typer.Option(help="Group by this, not by scene.")
    ] = None,
    group_pattern: Annotated[str | None, typer.Option(help="Group by what this captures in a file's name.")] = None,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Make balanced splits that keep related images together."""
    result = gunset.split(
        path,
        csv=csv,
        out=out,
        report=report,
        method=method,
        ratios=ratios,
        folds=folds,
        seed=seed,
        group_by=group_by,
        group_pattern=group_pattern,
        workers=workers,
        scheduler=scheduler,
        **reading_options(classes, image_size),
    )
    if result.folds:
        print_parts(result.folds)
        typer.echo()
    print_parts(result.table)
    print_findings(result.findings)
    print_written(csv, out, report)
