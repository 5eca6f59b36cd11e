"""`gunset mark`."""

from typing import Annotated

import typer

import gunset
from gunset.cli.options import (
    DatasetName,
)


def mark(
    name: DatasetName,
    files: Annotated[list[str], typer.Argument(help="Pictures, by name, path or URL.")],
    keep: Annotated[bool, typer.Option("--keep", help="Keep them, whatever the checks say.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Drop them.")] = False,
    group: Annotated[str | None, typer.Option(help="Keep them in one split, with all else of this group.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take their marks back.")] = False,
) -> None:
    """Overrule a verdict on some pictures."""
    count = gunset.mark(name, files, keep=keep, reject=reject, group=group, undo=undo)
    typer.echo(f"Pictures {'unmarked' if undo else 'marked'}: {count:,}. The next build brings the split up to date.")
