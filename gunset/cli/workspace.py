"""The commands that keep a dataset in a workspace."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import gunset
from gunset.cli.annotate import print_annotation
from gunset.cli.options import (
    AsJson,
    Classes,
    DatasetName,
    NewFolder,
    Reason,
    Recrawl,
    Scheduler,
    To,
    Workers,
    reading_options,
)
from gunset.cli.printing import print_findings, print_json, print_summary

Step = Literal["gather", "curate", "annotate", "split", "train", "evaluate"]


def init(
    folder: Annotated[Path, typer.Argument(help="The workspace's folder.")],
    data: Annotated[Path | None, typer.Option(help="Import this dataset, in place of the example crawls.")] = None,
) -> None:
    """Make a workspace."""
    typer.echo(f"Wrote {gunset.init(folder, data=data)}\nEdit it, then run 'gunset status' in that folder.")


def build(
    name: DatasetName,
    until: Annotated[Step | None, typer.Option(help="Stop after this step.")] = None,
    resplit: Annotated[bool, typer.Option("--resplit", help="Split afresh, as a new version.")] = False,
    recrawl: Recrawl = False,
    changed: Annotated[
        Literal["same", "new"] | None,
        typer.Option(help="For images edited after labelling: 'same' keeps their labels, and 'new' drops them."),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Gather, curate, split, train and score: whatever is due."""
    summary = gunset.build(
        name, until=until, resplit=resplit, recrawl=recrawl, changed=changed, workers=workers, scheduler=scheduler
    )
    typer.echo(f"Ran {', '.join(summary['ran'])}." if summary["ran"] else "Nothing to do.")
    print_summary(summary)


def status(
    name: Annotated[str | None, typer.Argument(help="One dataset; by default, all.")] = None, as_json: AsJson = False
) -> None:
    """Say where the workspace's datasets stand."""
    found = {name: gunset.status(name)} if name else gunset.status()
    if as_json:
        print_json(found[name] if name else found)
        return
    for summary in found.values():
        print_summary(summary)
        print_annotation(summary)
        typer.echo()


def mark(
    name: DatasetName,
    files: Annotated[list[str] | None, typer.Argument(help="Images, by name, path or URL.")] = None,
    where: Annotated[str | None, typer.Option(metavar="FILTER", help="Mark the images that match this filter.")] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep them, even if a check would drop them.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Drop them.")] = False,
    tag: Annotated[list[str] | None, typer.Option(metavar="T", help="Give them this tag.")] = None,
    untag: Annotated[list[str] | None, typer.Option(metavar="T", help="Take this tag off them.")] = None,
    group: Annotated[str | None, typer.Option(help="Put them in this group, which stays in one split.")] = None,
    complete: Annotated[
        bool, typer.Option("--complete", help="Confirm that every object of the current classes has a box.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take their marks back.")] = False,
    reason: Reason = None,
) -> None:
    """Keep, drop, tag or group some images, or vouch for their labels."""
    if not files and where is None:
        raise typer.BadParameter("name some images, or give --where FILTER")
    marked = gunset.mark(
        name,
        files or (),
        where=where,
        keep=keep,
        reject=reject,
        tag=tag or (),
        untag=untag or (),
        group=group,
        complete=complete,
        undo=undo,
        reason=reason,
    )
    for note in marked.notes:
        typer.echo(note)
    if marked:
        typer.echo(
            f"Images {'unmarked' if undo else 'marked'}: {marked:,}. The next build brings the split up to date."
        )


def label(
    name: DatasetName,
    path: Annotated[Path | None, typer.Argument(help="The labelled images, in any format that gunset reads.")] = None,
    author: Annotated[str | None, typer.Option(help="Who or what drew the boxes.")] = None,
    model_labelled: Annotated[bool, typer.Option("--model-labelled", help="A program drew them.")] = False,
    classes: Classes = None,
    empty: Annotated[
        Literal["negative", "unlabelled"] | None,
        typer.Option(case_sensitive=False, help="How to take an image that COCO, CVAT or VIA files list with no box."),
    ] = None,
    reason: Reason = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the latest labels, or those from PATH.")] = False,
) -> None:
    """Take in labels for images that a dataset already has."""
    names = reading_options(classes, None)["classes"]
    done = gunset.label(
        name,
        path,
        author=author,
        model_labelled=model_labelled,
        classes=names,
        empty=empty,
        reason=reason,
        dry_run=dry_run,
        undo=undo,
    )
    if undo:
        typer.echo(f"Images whose labels are taken back: {done.pictures:,}.")
    else:
        typer.echo(f"Images labelled: {done.pictures:,}, of which {done.changed:,} change.")
        boxes = ", ".join(f"{done.changes[key]:,} {key}" for key in ("added", "moved", "removed"))
        confirmed = f", {count:,} of a model's confirmed" if (count := done.changes["confirmed"]) else ""
        typer.echo(f"Boxes: {boxes}{confirmed}. New negatives: {done.changes['negatives']:,}.")
        typer.echo(f"Images that stop waiting: {done.changes['completed']:,}.")
    print_findings(done.findings)
    if dry_run:
        typer.echo("This was a dry run, and nothing was changed.")
    elif done.changed or undo:
        typer.echo("The next build brings the split up to date." + ("" if undo else " --undo takes these labels back."))


def export(
    name: DatasetName,
    out: NewFolder,
    to: To = "yolo",
    waiting: Annotated[bool, typer.Option("--waiting", help="Write the images that wait for labels.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a dataset as it stands, for private use."""
    print_findings(gunset.export(name, out, to=to, waiting=waiting, workers=workers, scheduler=scheduler))
    typer.echo(f"Wrote {out}")


def demo(
    folder: NewFolder,
    data: Annotated[Path | None, typer.Option(help="Run on this dataset, not on drawn images.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Train for this many epochs.")] = None,
    workers: Workers = None,
) -> None:
    """Run the whole job, offline."""
    if data is None:
        typer.echo("The demo's images are drawn shapes, not photographs, so its scores say nothing of real guns.")
    summary = gunset.demo(folder, data=data, epochs=epochs, workers=workers)
    print_summary(summary | {"report": None, "next": []})
    typer.echo(f"{'Export' if data else 'Release':<9} {summary['output']}\n{'Report':<9} {summary['report']}")
