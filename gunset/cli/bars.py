"""Progress on standard error: bars in a terminal, and a line for each slow task in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from gunset.core.progress import Advance

if TYPE_CHECKING:
    from rich.progress import Progress

_LOG_EVERY_S = 30


@contextmanager
def show_bar(description: str, total: int | None) -> Iterator[Advance]:
    if not sys.stderr.isatty():
        yield _log_lines(description, total)
        return
    bars = _bars()
    task = bars.add_task(description, total=total)
    bars.start()
    try:
        yield lambda count: bars.advance(task, count)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


def _log_lines(description: str, total: int | None) -> Advance:
    done, due = 0, time.monotonic() + 2

    def advance(count: int) -> None:
        nonlocal done, due
        done += count
        if time.monotonic() > due:
            due = time.monotonic() + _LOG_EVERY_S
            print(f"{description}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)

    return advance
