"""`gunset label`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import gunset
from gunset.cli.options import Classes, DatasetName, Reason, reading_options
from gunset.cli.printing import print_findings


def label(
    name: DatasetName,
    path: Annotated[Path | None, typer.Argument(help="The labelled images, in any format that gunset reads.")] = None,
    author: Annotated[str | None, typer.Option(help="Who or what drew the boxes.")] = None,
    model_labelled: Annotated[bool, typer.Option("--model-labelled", help="A program drew them.")] = False,
    classes: Classes = None,
    empty: Annotated[
        Literal["negative", "unlabelled"] | None,
        typer.Option(case_sensitive=False, help="What it means that the files list an image with no box."),
    ] = None,
    reason: Reason = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the latest labels, or those from PATH.")] = False,
) -> None:
    """Take in labels for images that a dataset already has."""
    names = reading_options(classes, None)["classes"]
    done = gunset.label(
        name,
        path,
        author=author,
        model_labelled=model_labelled,
        classes=names,
        empty=empty,
        reason=reason,
        dry_run=dry_run,
        undo=undo,
    )
    if undo:
        typer.echo(f"Images whose labels are taken back: {done.pictures:,}.")
    else:
        typer.echo(f"Images labelled: {done.pictures:,}, of which {done.changed:,} change.")
        boxes = ", ".join(f"{done.changes[key]:,} {key}" for key in ("added", "moved", "removed"))
        confirmed = f", {count:,} of a model's confirmed" if (count := done.changes["confirmed"]) else ""
        typer.echo(f"Boxes: {boxes}{confirmed}. New negatives: {done.changes['negatives']:,}.")
        typer.echo(f"Images that stop waiting: {done.changes['completed']:,}.")
    print_findings(done.findings)
    if dry_run:
        typer.echo("This was a dry run, and nothing was changed.")
    elif done.changed or undo:
        typer.echo("The next build brings the split up to date." + ("" if undo else " --undo takes these labels back."))
