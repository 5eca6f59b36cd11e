"""`gunset rebuild`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import NewFolder, Workers
from gunset.cli.printing import print_findings, print_parts, tally


def rebuild(
    release: Annotated[Path, typer.Argument(help="A release's folder.")],
    out: NewFolder,
    contact: Annotated[str | None, typer.Option(help="Your email address or URL, sent to the sites.")] = None,
    private_hosts: Annotated[list[str] | None, typer.Option(help="A host that may have a private address.")] = None,
    delay_seconds: Annotated[float, typer.Option(help="Least time between requests to one host.")] = 1,
    workers: Workers = None,
) -> None:
    """Fetch and check the images that a release links to."""
    checks, before, after = gunset.rebuild(
        release, out, contact=contact, private_hosts=private_hosts, delay_seconds=delay_seconds, workers=workers
    )
    counts = Counter(check.kind for check in checks)
    matched = {"by checksum": counts["checksum"], "by fingerprint": counts["fingerprint"], "resized": counts["resized"]}
    typer.echo(f"Rebuilt {after[-1]['pictures']:,} of {len(checks):,} images: {tally(matched)}.")
    print_findings(check for check in checks if check.kind in ("gone", "changed"))
    for title, table in [("As released", before), ("As rebuilt", after)][before == after :]:
        typer.echo(title)
        print_parts(table)
    typer.echo(f"Wrote {out}; its findings.csv has a row for each image.")
