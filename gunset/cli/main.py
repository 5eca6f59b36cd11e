"""The `gunset` command."""

import os
import sys
from importlib import import_module

import typer

from gunset.cli.annotate import annotate
from gunset.cli.bars import show_bar
from gunset.core.errors import GunsetError
from gunset.core.progress import watched_by

# Each command is the function of its name in the module of its name.
COMMANDS = (
    *("audit", "convert", "dedup", "split", "crawl", "frames"),
    *("train", "evaluate", "distort"),
    *("init", "build", "status", "mark", "label", "export", "demo"),
    *("publish", "rebuild", "diff", "verify", "remove"),
)

# Rich help pages would double the time that --help takes.
app = typer.Typer(
    help="Build, check, split, score and publish firearm-detection datasets.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for name in COMMANDS:
    app.command()(getattr(import_module(f"gunset.cli.{name}"), name))
app.add_typer(annotate, name="annotate")


def main() -> None:
    # numpy and OpenCV each start a pool of BLAS threads that spin a while, and our arrays are too small to use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]  # A console may lack a name's letters.
    try:
        with watched_by(show_bar):
            app(prog_name="gunset")
    except (GunsetError, OSError) as error:
        typer.echo(f"gunset: {error}", err=True)
        sys.exit(1)
