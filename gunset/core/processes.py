"""Child processes for libraries that cannot share ours: Scrapy's reactor and Ultralytics' patches."""

import gc
import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import Any

from gunset.core.errors import GunsetError, explain_clash
from gunset.core.garbage import collecting_rarely


class _Background:
    """The children that a block's threads have started."""

    def __init__(self) -> None:
        self.children: list[subprocess.Popen[bytes]] = []
        self.is_over = False


_background: ContextVar[_Background | None] = ContextVar("background", default=None)


@contextmanager
def in_background(threads: int) -> Iterator[Callable[..., Future[Any]]]:
    """Yield a function that starts a call in a thread. It is for calls that mostly wait for a child process.

    Leaving the block, as on an error or Ctrl-C, kills the children that are still running, and so ends those calls.
    """
    pool, background = ThreadPoolExecutor(threads), _Background()

    def start(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        context = copy_context()
        context.run(_background.set, background)
        return pool.submit(context.run, function, *arguments)

    try:
        yield start
    finally:
        background.is_over = True
        pool.shutdown(wait=False, cancel_futures=True)
        for child in background.children:
            child.kill()
        pool.shutdown()


def run_in_child(function: str, argument: Any, log: Path, env: Mapping[str, str] | None = None) -> Iterator[Any]:
    """Call `module:function(argument, send)` in a new process, and yield each value that it passes to `send`.

    What the child prints is added to `log`. Its `GunsetError` is raised here. It ends when this process does,
    even by SIGKILL, so that it cannot go on writing beside the next run.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    # -P keeps a stray torch.py or scrapy.py in the user's folder from being imported.
    command = [sys.executable, "-P", "-m", __name__, function, str(os.getpid())]
    pipe = subprocess.PIPE
    with log.open("ab") as output, subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=output, env=env) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            if background := _background.get():
                background.children.append(child)
                if background.is_over:
                    child.kill()
            with suppress(OSError), child.stdin:  # It has died already, which is said below.
                pickle.dump(argument, child.stdin)
            with suppress(EOFError, pickle.UnpicklingError):
                while (message := pickle.load(child.stdout))[0] == "value":
                    yield message[1]
                if message[0] == "error":
                    raise GunsetError(message[1])
                return
            raise GunsetError(f"A child process stopped with status {child.wait()}; see {log} and try again.")
        finally:
            child.kill()


@contextmanager
def ctrl_c_held() -> Iterator[None]:
    """Put off Ctrl-C until the block ends. A process that starts inside it never gets one, even while it imports."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def serve_parent(parent_id: int) -> None:
    """Set up a child or a pool's worker: Ctrl-C is its parent's to handle, and it ends when its parent does."""
    import psutil

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _serve(function: str, parent_id: int) -> None:
    serve_parent(parent_id)
    argument = pickle.load(sys.stdin.buffer)
    replies, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)

    def reply(kind: str, value: Any = None) -> None:
        with lock:
            pickle.dump((kind, value), replies)
            replies.flush()

    module, name = function.split(":")
    try:
        with collecting_rarely():
            job = getattr(importlib.import_module(module), name)
        gc.freeze()  # What was imported is never garbage, so searching it again is wasted.
        job(argument, lambda value: reply("value", value))
        outcome: tuple[str, str | None] = ("done", None)
    except GunsetError as error:
        outcome = ("error", str(error))
    except Exception as error:
        traceback.print_exc()
        outcome = ("error", explain_clash(error) or f"{function} failed with {type(error).__name__}: {error}")
    sys.stdout.flush()
    reply(*outcome)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
