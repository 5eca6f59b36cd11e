"""`gunset build`."""

from typing import Annotated, Literal

import typer

import gunset
from gunset.cli.options import DatasetName, Scheduler, Workers
from gunset.cli.printing import print_summary

Step = Literal["gather", "curate", "annotate", "split", "train", "evaluate"]


def build(
    name: DatasetName,
    until: Annotated[Step | None, typer.Option(help="Stop after this step.")] = None,
    resplit: Annotated[bool, typer.Option("--resplit", help="Split afresh, as a new version.")] = False,
    recrawl: Annotated[bool, typer.Option("--recrawl", help="Ask sites and videos for what is still missing.")] = False,
    changed: Annotated[
        Literal["same", "new"] | None,
        typer.Option(help="Whether the edited files that it asked about are the same images."),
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
