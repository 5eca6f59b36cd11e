"""`gunset annotate` and its commands."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

import gunset
from gunset.cli.options import AsJson, DatasetName, Workers, parse_names
from gunset.cli.printing import print_json, print_table, tally
from gunset.core.results import Annotation

annotate = typer.Typer(help="Have images labelled in Label Studio.", no_args_is_help=True, rich_markup_mode=None)

Select = Literal["waiting", "false-alarms", "label-errors", "model-labelled"]
ClassMap = Annotated[
    str | None,
    typer.Option(metavar="THEIRS=OURS,…", help="Use only these classes of the model, under the dataset's names."),
]
MinScore = Annotated[float, typer.Option(help="The confidence threshold for a model's boxes.")]
_MOST_LINES = 12
# Each column's title, key and format.
_WORK = {
    "": ("annotator", ""),
    "images": ("pictures", ","),
    "reviews": ("reviews", ","),
    "compared": ("compared", ","),
    "median s": ("median_seconds", ".1f"),
    "box F1": ("box_f1", ".2f"),
    "IoU": ("mean_iou", ".2f"),
    "untouched": ("suggestions_untouched", ".0%"),
}
_TESTS = {
    "On known images": ("annotator", ""),
    "images": ("known", ","),
    "boxes": ("known_boxes", ","),
    "recall": ("recall", ".2f"),
    "precision": ("precision", ".2f"),
}


@annotate.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes a free one.")] = 8080,
    public_url: Annotated[str | None, typer.Option(help="The address of your reverse proxy.")] = None,
) -> None:
    """Run the workspace's own Label Studio, installing it on first use."""
    with suppress(KeyboardInterrupt), gunset.annotate_serve(port=port, public_url=public_url) as (login, process, log):
        typer.echo(f"Label Studio runs at {login.url}" + (f", for {login.public_url}" if login.public_url else ""))
        typer.echo(f"Email     {login.email}\nPassword  {login.password}\nLeave this running; Ctrl+C stops it.")
        process.wait()
        raise gunset.GunsetError(f"Label Studio stopped; see {log}, and start it again.")


@annotate.command()
def invite(
    emails: Annotated[list[str], typer.Argument(help="Each annotator's email address.")],
    reset: Annotated[bool, typer.Option("--reset", help="Give those who have an account a new password.")] = False,
) -> None:
    """Give annotators accounts of their own, and print the passwords."""
    for email, password, url in (gunset.annotate_invite(each, reset=reset) for each in emails):
        typer.echo(
            f"{email} logs in at {url} with the password {password or 'that they have; --reset makes a new one'}"
        )


@annotate.command()
def push(
    name: DatasetName,
    batch: Annotated[str | None, typer.Option(help="The batch's name.", show_default="batch-N")] = None,
    size: Annotated[int | None, typer.Option(min=1, help="How many images.", show_default="all")] = None,
    overlap: Annotated[float, typer.Option(min=0, max=1, help="The share of images that two people label.")] = 0,
    known: Annotated[float, typer.Option(min=0, max=1, help="The share of labelled images that test annotators.")] = 0,
    known_where: Annotated[str, typer.Option(metavar="FILTER", help="Take those only from this filter.")] = "",
    select: Annotated[Select, typer.Option(help="Which images to send. waiting: those that lack labels.")] = "waiting",
    model: Annotated[
        Path | None, typer.Option(help="Weights that suggest boxes. Their most doubtful images go first.")
    ] = None,
    class_map: ClassMap = None,
    min_score: MinScore = 0.5,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Choose, but send nothing.")] = False,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Send a batch of images to annotators."""
    pushed = gunset.annotate_push(
        name,
        model=model,
        batch=batch,
        size=size,
        overlap=overlap,
        known=known,
        known_where=known_where,
        select=select,
        class_map=parse_names([class_map] if class_map else [], "--class-map"),
        min_score=min_score,
        dry_run=dry_run,
        workers=workers,
    )
    if as_json:
        print_json(pushed)
        return
    if keywords := pushed["keywords"][:_MOST_LINES]:
        rows = [[row["keyword"], row["false_alarms"], row["negatives"], f"{row['rate']:.0%}"] for row in keywords]
        print_table([["Negatives to gather next", "false alarms", "negatives", "rate"], *rows])
    count = len(pushed["files"])
    if pushed["known"]:
        typer.echo(f"Images with known labels, which only test the annotators: {len(pushed['known']):,}.")
    if pushed["url"]:
        start = "Finished sending" if pushed["existed"] else "Sent"
        typer.echo(f"{start} {pushed['batch']}: {pushed['added']:,} tasks added, {count:,} in all, at {pushed['url']}")
    elif pushed["existed"]:
        typer.echo(f"{pushed['batch']} already has its {count:,} images; for more, name a new batch.")
    else:
        typer.echo(f"Would send {count:,} images." if count else "Nothing to send: any such image is in a batch.")


@annotate.command()
def pull(
    name: DatasetName,
    file: Annotated[Path | None, typer.Option(help="Read this JSON export, and not the server.")] = None,
    as_json: AsJson = False,
) -> None:
    """Take in answers, and send doubtful ones to review."""
    pulled = gunset.annotate_pull(name, file=file)
    findings = pulled["findings"]
    if as_json:
        print_json(pulled | {"findings": [finding._asdict() for finding in findings]})
        return
    typer.echo(f"New or edited annotations: {pulled['new']:,}. Sent to review: {pulled['sent_to_review']:,}.")
    print_annotation(pulled)
    for url in pulled["review_urls"]:
        typer.echo(f"Reviews wait at {url}")
    for finding in findings[:_MOST_LINES]:
        typer.echo(f"Note: {': '.join(filter(None, finding[1:]))}.")
    if findings[_MOST_LINES:]:
        typer.echo(f"Note: --json lists {len(findings) - _MOST_LINES:,} more.")


@annotate.command()
def accept(
    name: DatasetName,
    model: Annotated[Path, typer.Option(help="The weights that draw the boxes.")],
    class_map: ClassMap = None,
    min_score: MinScore = 0.5,
    workers: Workers = None,
) -> None:
    """Take a model's boxes into the dataset without review."""
    done = gunset.annotate_accept(
        name,
        model=model,
        class_map=parse_names([class_map] if class_map else [], "--class-map"),
        min_score=min_score,
        workers=workers,
    )
    typer.echo(f"Model-labelled: {done['accepted']:,} images, as the card will say. {done['waiting']:,} still wait.")


def print_annotation(summary: Annotation) -> None:
    for batch in summary["batches"]:
        states = {
            key.replace("_", " "): n for key, n in batch.items() if key not in ("name", "pictures", "sent", "known")
        }
        progress = tally(states) if batch["sent"] else "not all sent; push again"
        known = f" and {batch['known']:,} known ones" if batch.get("known") else ""
        typer.echo(f"{'Batch':<9} {batch['name']}, {batch['pictures']:,} images{known}: {progress}")
    tested = [row for row in summary["annotators"] if row.get("known")]
    for rows, columns in ((summary["annotators"], _WORK), (tested, _TESTS)):
        cells = [
            ["-" if row.get(key) is None else format(row.get(key), style) for key, style in columns.values()]
            for row in rows
        ]
        if cells:
            print_table([list(columns), *cells])
