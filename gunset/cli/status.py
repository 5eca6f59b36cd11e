"""`gunset status`."""

from typing import Annotated

import typer

import gunset
from gunset.cli.annotate import print_annotation
from gunset.cli.options import AsJson
from gunset.cli.printing import print_json, print_summary


def status(
    name: Annotated[str | None, typer.Argument(help="One dataset; by default, all.")] = None, as_json: AsJson = False
) -> None:
    """Say where the workspace's datasets stand."""
    found = gunset.status(name)
    if as_json:
        print_json(found)
        return
    for summary in [found] if name else found.values():
        print_summary(summary)
        print_annotation(summary)
        typer.echo()
