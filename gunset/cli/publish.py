"""`gunset publish`."""

from typing import Annotated

import typer

import gunset
from gunset.cli.options import (
    DatasetName,
    NewFolder,
    Workers,
)


def publish(
    name: DatasetName,
    out: NewFolder,
    allow_leaks: Annotated[bool, typer.Option("--allow-leaks", help="Publish a leaky split, and say so.")] = False,
    workers: Workers = None,
) -> None:
    """Write a release: data, manifest, card and report."""
    release = gunset.publish(name, out, allow_leaks=allow_leaks, workers=workers)
    withheld = f"; {release['withheld']:,} private pictures are left out" if release["withheld"] else ""
    typer.echo(f"Published version {release['version']} with {release['pictures']:,} pictures{withheld}.")
    typer.echo(f"Report: {out / 'report.html'}")
