"""`gunset distort`."""

from typing import Annotated

import typer

import gunset
from gunset.cli.options import Classes, DatasetPath, NewFolder, Workers, reading_options
from gunset.cli.printing import print_findings
from gunset.cli.scores import Conditions, ReferencePx, Suite


def distort(
    path: DatasetPath,
    out: NewFolder,
    condition: Conditions = None,
    suite: Suite = None,
    split: Annotated[str | None, typer.Option(help="Only this split.", show_default="all")] = None,
    reference_px: ReferencePx = None,
    to: Annotated[str | None, typer.Option(metavar="FORMAT", help="As for convert.", show_default="its own")] = None,
    classes: Classes = None,
    workers: Workers = None,
) -> None:
    """Write distorted copies of a dataset, with their labels."""
    findings = gunset.distort(
        path,
        out,
        condition=condition or (),
        suite=suite,
        split=split,
        reference_px=reference_px,
        to=to,
        classes=reading_options(classes, None)["classes"],
        workers=workers,
    )
    print_findings(findings)
    typer.echo(f"Wrote {out}")
