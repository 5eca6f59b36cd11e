"""How long jobs say where they are. They are silent except in a notebook and on the command line."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Watcher = Callable[[str, int | None], AbstractContextManager[Advance]]

_QUIET_S, _REDRAW_S = 1.0, 0.25

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def progress(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a task. Call what it yields with the number of items just finished."""
    watcher = _watcher.get() or (_notebook_bar if _in_notebook() else None)
    return watcher(description, total) if watcher else nullcontext(lambda count: None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _notebook_bar(description: str, total: int | None) -> Iterator[Advance]:
    """Plain HTML, which needs no widgets. A short task never shows, and a finished one goes away."""
    from IPython.display import DisplayHandle

    handle, done, due, is_shown = DisplayHandle(), 0, time.monotonic() + _QUIET_S, False

    def advance(count: int) -> None:
        nonlocal done, due, is_shown
        done += count
        if time.monotonic() > due:
            bar, text = (f'value="{done}" max="{total}"', f"{done:,} of {total:,}") if total else ("", f"{done:,}")
            content = {"text/html": f"<progress {bar}></progress> {html.escape(description)}: {text}"}
            (handle.update if is_shown else handle.display)(content, raw=True)
            due, is_shown = time.monotonic() + _REDRAW_S, True

    try:
        yield advance
    finally:
        if is_shown:
            handle.update({"text/html": ""}, raw=True)
