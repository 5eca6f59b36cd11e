"""`gunset verify`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import Workers


def verify(
    release: Annotated[Path | None, typer.Argument(help="A release; by default, the workspace.")] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Put right what can be, in a workspace.")] = False,
    workers: Workers = None,
) -> None:
    """Check a workspace or a release against its checksums."""
    findings = gunset.verify(release, repair=repair, workers=workers)
    for kind, file, message in findings:
        typer.echo(f"{kind}: {file} {message}")
    problems = sum(finding.kind != "repaired" for finding in findings)
    typer.echo(f"Problems: {problems:,}." if problems else "Every file matches its checksum.")
    raise typer.Exit(1 if problems else 0)
