"""The commands that check and fix a dataset."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

import gunset
from gunset.cli.options import (
    AsJson,
    Classes,
    DatasetPath,
    ImageSize,
    NewFolder,
    Scheduler,
    To,
    Workers,
    parse_names,
    print_written,
    reading_options,
)
from gunset.cli.printing import print_findings, print_json, print_parts, tally
from gunset.core.errors import as_typed
from gunset.core.findings import Finding

_SPELT_OUT, _MOST_NOTES = ("shortcut", "no_boxes", "split_emptied", "not_written"), 4

_DISAGREEMENTS_SHOWN = 5


def view(
    path: Annotated[str, typer.Argument(metavar="PATH|NAME", help="A dataset, or the name of one in this workspace.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="Serve on this port.", show_default="a free one")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    model: Annotated[Path | None, typer.Option(help="A detector whose misses and false alarms to list.")] = None,
    rename: Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a class of the model.")] = None,
    classes: Classes = None,
) -> None:
    """See every image in a browser and, in a workspace, fix what you see."""
    names, renamed = reading_options(classes, None)["classes"], parse_names(rename, "--rename")
    viewer = gunset.view(path, port=port, no_browser=no_browser, model=model, rename=renamed, classes=names)
    typer.echo(f"Open {viewer.url}\nPress Ctrl-C to stop.")
    viewer.wait()


def audit(
    path: DatasetPath,
    out: Annotated[Path | None, typer.Option(help="Write the report here.", show_default="NAME-audit.html")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write every finding here.")] = None,
    as_json: AsJson = False,
    against: Annotated[Path | None, typer.Option(help="Find the images shared with this dataset.")] = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a class of the other dataset or the model.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="YOLO weights that point out likely label errors.")] = None,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Say what is wrong with a dataset."""
    from gunset.report.kinds import CLEAN, by_kind

    out = out or (None if as_json else _default_report(path, against))
    options = reading_options(classes, image_size)
    options["rename"] = parse_names(rename, "--rename")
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
    typer.echo()
    if not (kinds := by_kind(result.findings)):
        waiting = int((~result.dataset.is_usable).sum())
        typer.echo(f"The checks found nothing to fix{f', but {waiting:,} images wait for labels' * bool(waiting)}.")
    _print_kinds(result.findings)
    if any(kind.remedy == CLEAN for _, kind, _ in kinds):
        typer.echo(f"\nTo fix those with a star:\n  {CLEAN.strip('`').format(path=result.arguments)}")
    typer.echo(f"\nReport: {out}")


def _print_kinds(findings: list[Finding], starring: bool = True) -> None:
    from gunset.report.kinds import CLEAN, by_kind, headcount

    for key, kind, own in by_kind(findings):
        typer.echo(f"{headcount(own):>7,} {'*' if starring and kind.remedy == CLEAN else ' '} {kind.title}")
        notes = [finding.message for finding in own if not finding.file] if key in _SPELT_OUT else []
        for note in notes[:_MOST_NOTES]:
            typer.echo(f"{'':12}{note}")
        if notes[_MOST_NOTES:]:
            typer.echo(f"{'':12}and {len(notes) - _MOST_NOTES} more")


def _default_report(path: Path, against: Path | None) -> Path:
    """Return a place in the current folder or, if that is inside a dataset, in the temporary one."""
    import tempfile

    inside = any(Path.cwd().is_relative_to(dataset.resolve()) for dataset in (path, against) if dataset)
    return Path(tempfile.gettempdir() if inside else "", f"{path.resolve().stem}-audit.html")


def clean(
    path: DatasetPath,
    out: NewFolder,
    resplit: Annotated[
        bool, typer.Option("--resplit", help="Make a new split, in place of keeping val and test.")
    ] = False,
    as_json: AsJson = False,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a dataset without its copies, leaks and broken files."""
    options = reading_options(classes, image_size)
    result = gunset.clean(path, out, resplit=resplit, workers=workers, scheduler=scheduler, **options)
    summary = result.summary()
    if as_json:
        print_json(summary)
        return
    changes = {change.replace("_", " "): count for change, count in summary["changes"].items()}
    typer.echo(f"Wrote {summary['images']:,} images to {out}{': ' * bool(summary['splits'])}{tally(summary['splits'])}")
    typer.echo(
        f"Changes: {tally(changes)}. {out / 'changes.csv'} has the reasons." if changes else "Nothing had to change."
    )
    if result.findings:
        aside = ", apart from those in unlabelled/" * ("unlabelled" in summary["findings"])
        typer.echo(f"\nThese need a person. 'gunset audit {as_typed(str(out))}' shows them{aside}.")
        _print_kinds(result.findings, starring=False)


def dedup(
    path: DatasetPath,
    csv: Annotated[
        Path | None, typer.Option(help="Write a table of the copies, and the images that show one scene.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the dataset without its copies to this new folder.")] = None,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find copies, and the groups that must stay in one split."""
    table, findings = gunset.dedup(
        path, csv=csv, out=out, workers=workers, scheduler=scheduler, **reading_options(classes, image_size)
    )
    kept, group_sizes = int(table["keep"].sum()), table["group"].value_counts()
    typer.echo(f"Images: {len(table):,}; to keep: {kept:,}; copies to drop: {len(table) - kept:,}.")
    typer.echo(f"Groups: {len(group_sizes):,}; images in the largest: {max(group_sizes, default=0):,}.")
    disagreements = [finding for finding in findings if finding.kind == "labels_disagree"]
    if disagreements:
        typer.echo(f"Copies kept because their labels disagree: {len(disagreements):,}.")
    for finding in disagreements[:_DISAGREEMENTS_SHOWN]:
        typer.echo(f"  {finding.file} {finding.message}")
    if disagreements[_DISAGREEMENTS_SHOWN:]:
        typer.echo(f"  and {len(disagreements) - _DISAGREEMENTS_SHOWN:,} more, which 'gunset audit' shows")
    if others := Counter(finding.kind for finding in findings if finding.kind not in ("copy", "labels_disagree")):
        typer.echo(f"Other findings: {', '.join(f'{kind} {count:,}' for kind, count in others.most_common())}.")
    print_written(csv, out)


def split(
    path: DatasetPath,
    csv: Annotated[Path | None, typer.Option(help="Write each image's group and split here.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the split dataset to this new folder.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report here.")] = None,
    method: Annotated[Literal["balanced", "folds", "random"], typer.Option(help="How to split.")] = "balanced",
    ratios: Annotated[str | None, typer.Option(help="Train, val and test.", show_default="80,10,10")] = None,
    folds: Annotated[int | None, typer.Option(help="Make this many folds instead.")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives another split.")] = 0,
    group_by: Annotated[
        Literal["video", "folder", "day", "channel"] | None,
        typer.Option(help="Group by this, and not by which images look alike."),
    ] = None,
    group_pattern: Annotated[str | None, typer.Option(help="Group by what this captures in a file's name.")] = None,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Make balanced splits that keep related images together."""
    result = gunset.split(
        path,
        csv=csv,
        out=out,
        report=report,
        method=method,
        ratios=ratios,
        folds=folds,
        seed=seed,
        group_by=group_by,
        group_pattern=group_pattern,
        workers=workers,
        scheduler=scheduler,
        **reading_options(classes, image_size),
    )
    if result.folds:
        print_parts(result.folds)
        typer.echo()
    print_parts(result.table)
    print_findings(result.findings)
    print_written(csv, out, report)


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
