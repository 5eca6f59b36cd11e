"""`gunset diff`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import AsJson, Classes, DatasetPath, ImageSize, reading_options
from gunset.cli.printing import print_findings, print_json, tally


def diff(
    a: DatasetPath,
    b: DatasetPath,
    csv: Annotated[Path | None, typer.Option(help="Write every change here.")] = None,
    as_json: AsJson = False,
    classes: Classes = None,
    image_size: ImageSize = None,
) -> None:
    """Say what changed between two releases or datasets."""
    from gunset.release.changes import count_changes

    changes = gunset.diff(a, b, csv=csv, **reading_options(classes, image_size))
    if as_json:
        print_json(count_changes(changes))
        return
    typer.echo(f"Images: {tally(count_changes(changes))}." if changes else "No image, label or split differs.")
    print_findings(changes)
