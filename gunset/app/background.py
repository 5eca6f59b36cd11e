"""Slow work, which runs in child processes so that the pages stay quick and the server small."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import platformdirs

from gunset.core.devices import run_with_torch
from gunset.core.errors import GunsetError
from gunset.core.progress import Advance, watched_by

_REPORT_EVERY_S = 0.3


class _Progress(NamedTuple):
    step: str
    done: int
    total: int | None


@dataclass
class Task:
    title: str
    step: str = ""
    done: int = 0
    total: int | None = None
    error: str | None = None
    is_running: bool = True


class Background:
    """`finished` counts the tasks that have ended."""

    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        self.finished, self.is_closed = 0, False
        self._lock = threading.Lock()

    def start(self, title: str, function: Callable[..., Any], arguments: Any, take: Callable[[Any], None]) -> None:
        """Pass `take` each value that the generator `function` yields in a child. Of one title, one runs at a time."""
        with self._lock:
            if title in self.tasks and (self.tasks[title].is_running or self.tasks[title].error):
                return
            task = self.tasks[title] = Task(title)
        call = function.__module__, function.__name__, arguments
        threading.Thread(target=self._follow, args=(task, call, take), daemon=True).start()

    def forget_errors(self) -> None:
        """Let tasks that failed be started again."""
        with self._lock:
            self.tasks = {title: task for title, task in self.tasks.items() if not task.error}
            self.finished += 1

    def _follow(self, task: Task, call: Any, take: Callable[[Any], None]) -> None:
        log = platformdirs.user_cache_path("gunset") / "view.log"
        try:
            messages: Any = run_with_torch(f"{__name__}:work_in_child", call, log)
            with closing(messages):
                for message in messages:
                    if self.is_closed:
                        return
                    if isinstance(message, _Progress):
                        task.step, task.done, task.total = message
                    else:
                        take(message)
        except (GunsetError, OSError) as error:
            task.error = str(error)
        finally:
            task.is_running = False
            self.finished += 1


def work_in_child(call: Any, send: Callable[[Any], None]) -> None:
    @contextmanager
    def report(step: str, total: int | None) -> Iterator[Advance]:
        done, due = 0, 0.0

        def advance(count: int) -> None:
            nonlocal done, due
            done += count
            if time.monotonic() > due:
                send(_Progress(step, done, total))
                due = time.monotonic() + _REPORT_EVERY_S

        advance(0)
        yield advance

    if hasattr(os, "nice"):  # Windows lacks it.
        os.nice(10)
    module, name, arguments = call
    with watched_by(report):
        for value in getattr(import_module(module), name)(*arguments):
            send(value)
