"""`gunset audit`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import AsJson, Classes, DatasetPath, ImageSize, Scheduler, Workers, reading_options
from gunset.cli.printing import print_json, tally

_HEADLINES = 8


def audit(
    path: DatasetPath,
    out: Annotated[Path | None, typer.Option(help="Write the report here.", show_default="NAME-audit.html")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write every finding here.")] = None,
    as_json: AsJson = False,
    against: Annotated[Path | None, typer.Option(help="Find the images shared with this dataset.")] = None,
    model: Annotated[Path | None, typer.Option(help="YOLO weights that point out likely label errors.")] = None,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Say what is wrong with a dataset."""
    from gunset.report.kinds import by_kind

    out = out or (None if as_json else _default_report(path, against))
    options = reading_options(classes, image_size)
    result = gunset.audit(
        path, out=out, csv=csv, against=against, model=model, workers=workers, scheduler=scheduler, **options
    )
    summary = result.summary()
    if as_json:
        print_json(summary)
        return
    typer.echo(f"{summary['images']:,} images ({summary['format'] or 'no labels'}): {tally(summary['statuses'])}")
    for title in ("splits", "boxes"):
        if summary[title]:
            typer.echo(f"{title.capitalize()}: {tally(summary[title])}")
    kinds = by_kind(result.findings)
    typer.echo()
    for place, (_, kind, findings) in enumerate(kinds[:_HEADLINES]):
        typer.echo(f"{len(findings):>7,}  {kind.title}")
        if kind.remedy.startswith("`") and place < _HEADLINES / 2:
            typer.echo(f"{'':9}  {kind.remedy.replace('`', '').format(path=result.arguments)}")
    if kinds[_HEADLINES:] or not kinds:
        typer.echo(f"{'':9}and {len(kinds[_HEADLINES:])} lesser kinds" if kinds else "The checks found nothing to fix.")
    typer.echo(f"\nReport: {out}")


def _default_report(path: Path, against: Path | None) -> Path:
    """Return a place in the current folder or, if that is inside a dataset, in the temporary one."""
    import tempfile

    inside = any(Path.cwd().is_relative_to(dataset.resolve()) for dataset in (path, against) if dataset)
    return Path(tempfile.gettempdir() if inside else "", f"{path.resolve().stem}-audit.html")
