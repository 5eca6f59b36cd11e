"""`gunset convert`."""

import typer

import gunset
from gunset.cli.options import Classes, DatasetPath, ImageSize, NewFolder, Scheduler, To, Workers, reading_options
from gunset.cli.printing import print_findings


def convert(
    path: DatasetPath,
    out: NewFolder,
    to: To,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a dataset in another format."""
    print_findings(
        gunset.convert(path, out, to=to, workers=workers, scheduler=scheduler, **reading_options(classes, image_size))
    )
    typer.echo(f"Wrote {out}")
