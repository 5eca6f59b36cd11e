"""`gunset publish`."""

from typing import Annotated

import typer

import gunset
from gunset.cli.options import DatasetName, NewFolder, Workers
from gunset.cli.printing import some


def publish(
    name: DatasetName,
    out: NewFolder,
    links_only: Annotated[bool, typer.Option("--links-only", help="Give every image as a link.")] = False,
    weights: Annotated[bool, typer.Option("--weights", help="Add the baselines' weights.")] = False,
    allow_leaks: Annotated[bool, typer.Option("--allow-leaks", help="Publish a leaky split, and say so.")] = False,
    workers: Workers = None,
) -> None:
    """Write a release: data, manifest, card and report."""
    release = gunset.publish(
        name, out, links_only=links_only, weights=weights, allow_leaks=allow_leaks, workers=workers
    )
    typer.echo(f"Published release {release['number']} with {release['pictures']:,} images.")
    if release["links"]:
        why = "" if links_only else ", since their licences are unknown or forbid sharing"
        typer.echo(f"{release['links']:,} of them are links{why}.")
    if release["withheld"]:
        typer.echo(f"{release['withheld']:,} images are left out as private, or as copies of private ones.")
    if lookalikes := release.get("resemble_private"):
        typer.echo("Of those, these only resemble a private one or were once private; 'gunset mark --keep' frees them:")
        typer.echo(some(lookalikes))
    typer.echo(f"Report: {out / 'report.html'}")
