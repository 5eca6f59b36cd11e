"""`gunset verify`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import Workers


def verify(
    release: Annotated[Path | None, typer.Argument(help="A release; by default, the workspace.")] = None,
    workers: Workers = None,
) -> None:
    """Check a workspace or a release against its checksums."""
    findings = gunset.verify(release, workers=workers)
    for kind, file, message in findings:
        typer.echo(f"{kind}: {file} {message}")
    typer.echo(f"Problems: {len(findings):,}." if findings else "Every file matches its checksum.")
    raise typer.Exit(1 if findings else 0)
