"""`gunset demo`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import (
    NewFolder,
    Workers,
)
from gunset.cli.printing import print_summary


def demo(
    folder: NewFolder,
    data: Annotated[Path | None, typer.Option(help="Run on this dataset, not on drawn images.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Train for this many epochs.")] = None,
    workers: Workers = None,
) -> None:
    """Run the whole job, offline."""
    if data is None:
        typer.echo("The demo's images are drawn shapes, not photographs, so its scores say nothing of real guns.")
    summary = gunset.demo(folder, data=data, epochs=epochs, workers=workers)
    print_summary(summary | {"report": None, "next": []})
    typer.echo(f"{'Export' if data else 'Release':<9} {summary['output']}\n{'Report':<9} {summary['report']}")
