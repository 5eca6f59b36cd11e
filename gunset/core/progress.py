"""How long jobs say where they are. They are silent unless someone watches, as the command line does."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Watcher = Callable[[str, int | None], AbstractContextManager[Advance]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def progress(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a task. Call what it yields with the number of items just finished."""
    watcher = _watcher.get()
    return watcher(description, total) if watcher else nullcontext(lambda count: None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
