"""`gunset mark`."""

from typing import Annotated

import typer

import gunset
from gunset.cli.options import DatasetName, Reason


def mark(
    name: DatasetName,
    files: Annotated[list[str], typer.Argument(help="Images, by name, path or URL.")],
    keep: Annotated[bool, typer.Option("--keep", help="Keep them, whatever dropped them.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Drop them.")] = False,
    group: Annotated[str | None, typer.Option(help="Keep them in one split, with all else of this group.")] = None,
    complete: Annotated[
        bool, typer.Option("--complete", help="Vouch that they lack no box of today's classes.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take their marks back.")] = False,
    reason: Reason = None,
) -> None:
    """Keep, drop or group some images, or vouch for their labels."""
    marked = gunset.mark(
        name, files, keep=keep, reject=reject, group=group, complete=complete, undo=undo, reason=reason
    )
    for note in marked.notes:
        typer.echo(note)
    if marked:
        typer.echo(
            f"Images {'unmarked' if undo else 'marked'}: {marked:,}. The next build brings the split up to date."
        )
