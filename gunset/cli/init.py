"""`gunset init`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset


def init(
    folder: Annotated[Path, typer.Argument(help="The workspace's folder.")],
    data: Annotated[Path | None, typer.Option(help="Start from this dataset, not from the recipes.")] = None,
) -> None:
    """Make a workspace."""
    typer.echo(f"Wrote {gunset.init(folder, data=data)}\nEdit it, then run 'gunset status' in that folder.")
