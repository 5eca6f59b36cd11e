"""The `gunset` command."""

import errno
import os
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gunset import __version__
from gunset.cli import checking, gathering, publishing, training, workspace
from gunset.cli.annotate import annotate
from gunset.cli.bars import show_bar
from gunset.core.errors import GunsetError, explain_clash
from gunset.core.progress import watched_by

TASKS = {
    "Check and fix a dataset": (checking, "view audit clean dedup split convert diff"),
    "Gather images": (gathering, "crawl frames"),
    "Train and score": (training, "train evaluate predict distort"),
    "Keep a dataset in a workspace": (workspace, "init build status mark label annotate export demo"),
    "Publish": (publishing, "publish verify rebuild remove"),
}

_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "free some space, and run the command again"),
    **dict.fromkeys((errno.EROFS, errno.EACCES, errno.EPERM), "check its permissions, or work in another folder"),
}


class _ByTask(TyperGroup):
    def format_commands(self, context: Any, formatter: Any) -> None:
        for task, (_, names) in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(f"{n:8}", self.commands[n].get_short_help_str(200)) for n in names.split()])


# Rich help pages would double the time that --help takes.
app = typer.Typer(
    cls=_ByTask,
    help="Build, check, split, score and publish firearm-detection datasets.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module, names in TASKS.values():
    for name in names.replace("annotate ", "").split():
        app.command()(getattr(module, name))
app.add_typer(annotate, name="annotate")


@app.callback(invoke_without_command=True)
def _before_any(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    if version:
        typer.echo(f"gunset {__version__}")
        raise typer.Exit


def main() -> None:
    # numpy and OpenCV each start a pool of BLAS threads that spin a while, and our arrays are too small to use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # After Ctrl-C or a kill, the pool's caretaker process would warn of each lock that it clears away.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]  # A console may lack a name's letters.
    interruptions = []

    def interrupt(number: int, frame: object) -> None:
        interruptions.append(signal.signal(number, signal.SIG_DFL))  # A second Ctrl-C ends it at once.
        raise KeyboardInterrupt

    if heeded := signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # A background job ignores it.
        signal.signal(signal.SIGINT, interrupt)
    try:
        with watched_by(show_bar):
            app(prog_name="gunset")
    except BaseException as error:
        # A library can turn Ctrl-C into any error, as numpy does while it is being imported.
        if interruptions and getattr(error, "code", None) != 0:
            _fail("Stopped. Nothing is lost: run the command again to finish it.", 130)
        if isinstance(error, OSError) and error.errno in _REMEDIES:
            place = f"{error.filename}: " if error.filename else ""
            _fail(f"{place}{error.strerror}; {_REMEDIES[error.errno]}.", 1)
        if remedy := explain_clash(error):
            _fail(remedy, 1)
        if isinstance(error, GunsetError | OSError):
            _fail(str(error), 1)
        raise
    finally:
        if heeded:
            signal.signal(signal.SIGINT, signal.SIG_DFL)


def _fail(message: str, status: int) -> None:
    typer.echo(f"gunset: {message}", err=True)
    sys.exit(status)
