"""The commands that publish, and take back."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

import gunset
from gunset.cli.options import DatasetName, NewFolder, Workers
from gunset.cli.printing import print_findings, print_parts, some, tally


def publish(
    name: DatasetName,
    out: NewFolder,
    links_only: Annotated[bool, typer.Option("--links-only", help="Give every image as a link.")] = False,
    weights: Annotated[bool, typer.Option("--weights", help="Add the baselines' weights.")] = False,
    allow_leaks: Annotated[
        bool, typer.Option("--allow-leaks", help="Publish even if the split leaks. The card will say so.")
    ] = False,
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


def verify(
    release: Annotated[Path | None, typer.Argument(help="A release; by default, the workspace.")] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Repair what is damaged in a workspace.")] = False,
    workers: Workers = None,
) -> None:
    """Check a workspace or a release against its checksums."""
    findings = gunset.verify(release, repair=repair, workers=workers)
    for kind, file, message in findings:
        typer.echo(f"{kind}: {file} {message}")
    problems = sum(finding.kind != "repaired" for finding in findings)
    typer.echo(f"Problems: {problems:,}." if problems else "Every file matches its checksum.")
    raise typer.Exit(1 if problems else 0)


def rebuild(
    release: Annotated[Path, typer.Argument(help="A release's folder.")],
    out: NewFolder,
    contact: Annotated[str | None, typer.Option(help="Your email address or URL, sent to the sites.")] = None,
    private_hosts: Annotated[
        list[str] | None, typer.Option(help="Allow this host although its address is private.")
    ] = None,
    delay_seconds: Annotated[float, typer.Option(help="Minimum time between requests to one host.")] = 1,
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


def remove(
    target: Annotated[str, typer.Argument(metavar="FILE|URL", help="An image's or a video's name, path or URL.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Erase an image or a video, and its copies, for good, as a takedown."""

    said: list[str] = []

    def confirm(plan: Any) -> bool:
        said.extend(plan.elsewhere)
        held = "To be held as look-alikes, until you remove them too or free them with 'gunset mark --keep'"
        for title, lines in (
            ("To be erased", plan.pictures),
            (held, plan.held),
            ("Not gunset's to erase", plan.elsewhere),
        ):
            if lines:
                typer.echo("\n  ".join([f"{title}:", *lines]))
        return yes or typer.confirm("Erase them, and block them from being gathered again?", abort=True)

    for place in gunset.remove(target, yes=confirm).elsewhere:
        if place not in said:
            typer.echo(f"Not erased: {place}.")
    typer.echo("Erased. Run 'gunset build' for a new split and report without them.")
