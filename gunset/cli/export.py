"""`gunset export`."""

from typing import Annotated

import typer

import gunset
from gunset.cli.options import DatasetName, NewFolder, Scheduler, To, Workers
from gunset.cli.printing import print_findings


def export(
    name: DatasetName,
    out: NewFolder,
    to: To = "yolo",
    waiting: Annotated[bool, typer.Option("--waiting", help="Write the images that wait for labels.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a dataset as it stands, for private use."""
    print_findings(gunset.export(name, out, to=to, waiting=waiting, workers=workers, scheduler=scheduler))
    typer.echo(f"Wrote {out}")
