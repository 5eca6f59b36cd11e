"""`gunset label`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import (
    Classes,
    DatasetName,
    reading_options,
)
from gunset.cli.printing import print_findings


def label(
    name: DatasetName,
    path: Annotated[Path, typer.Argument(help="The labelled pictures, in any format that gunset reads.")],
    author: Annotated[str | None, typer.Option(help="Who or what drew the boxes.")] = None,
    model_labelled: Annotated[bool, typer.Option("--model-labelled", help="A program drew them.")] = False,
    classes: Classes = None,
) -> None:
    """Take in labels for pictures that a dataset already has."""
    names = reading_options(classes, None)["classes"]
    count, findings = gunset.label(name, path, author=author, model_labelled=model_labelled, classes=names)
    print_findings(findings)
    typer.echo(f"Pictures labelled: {count:,}. The next build puts them into the split.")
