"""The `gunset` command."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from gunset.cli.bars import show_bar
from gunset.core.errors import GunsetError
from gunset.core.progress import watched_by

# Each command is the function of its name in the module of its name.
COMMANDS = (
    *("audit", "convert", "dedup", "split", "train", "evaluate", "crawl", "frames"),
    *("init", "build", "status", "mark", "label", "export", "publish", "demo"),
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
    if find_spec(f"gunset.cli.{name}"):
        app.command()(getattr(import_module(f"gunset.cli.{name}"), name))


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    try:
        with watched_by(show_bar):
            app(prog_name="gunset")
    except (GunsetError, OSError) as error:
        typer.echo(f"gunset: {error}", err=True)
        sys.exit(1)
