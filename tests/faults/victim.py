"""One gunset command, forked from a process that has done the imports, so that a fault lands in its work."""

import multiprocessing
import os
import resource
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *(f"gunset.workspace.{name}" for name in ("commands.build", "commands.publish", "reporting")),
        *(f"gunset.workspace.{name}" for name in ("steps.curate", "steps.split", "takedowns.blocklist")),
        *("gunset.cli.main", "gunset.crawlers.gather", "gunset.crawlers.web.launch", "gunset.crawlers.video.source"),
        *("gunset.workspace.annotating.pull", "gunset.annotation.client", "scipy.fftpack", __name__),
    ]
)
_FILE_EVENTS = {"open", "os.rename", "os.link", "os.mkdir", "os.remove"}
_NOBODY = 65534


class Ended(NamedTuple):
    """A step is a file operation in the workspace, or an SQL statement."""

    status: int
    printed: str
    seconds: float
    steps: int
    orphans: list[str]


class Victim:
    def __init__(self, root, arguments, env=None, kill_at_step=None, pool=False, file_limit=None, as_nobody=False):
        self._steps, ready = _CONTEXT.RawValue("q", 0), _CONTEXT.Event()
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        conditions = env or {}, kill_at_step, pool, file_limit, as_nobody
        self.process = _CONTEXT.Process(
            target=_run, args=(str(root), arguments, self._log.name, self._steps, ready, *conditions)
        )
        self.process.start()
        assert ready.wait(120)
        self._started = time.monotonic()

    def is_alive_after(self, seconds):
        self.process.join(seconds)
        return self.process.is_alive()

    def family(self):
        """Return the living processes that it has started, even if it has died itself."""
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                is_kin = process.pid != self.process.pid == os.getsid(process.pid)
                if is_kin and process.status() != psutil.STATUS_ZOMBIE:
                    found.append((process.pid, " ".join(process.cmdline())))
        return found

    def wait(self):
        hung = self.is_alive_after(180)
        seconds, deadline = time.monotonic() - self._started, time.monotonic() + 15
        while (orphans := self.family()) and time.monotonic() < deadline:
            time.sleep(0.05)
        if hung or orphans:
            os.killpg(self.process.pid, signal.SIGKILL)
        with self._log:
            printed = Path(self._log.name).read_text(encoding="utf-8")
        assert not hung, f"it hung, having printed: {printed}"
        return Ended(self.process.exitcode, printed, seconds, self._steps.value, [command for _, command in orphans])


def _run(root, arguments, log, steps, ready, env, kill_at_step, pool, file_limit, as_nobody):
    from gunset.cli.main import main
    from gunset.core import executor

    def step(*_):
        steps.value += 1
        if steps.value == kill_at_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(step)
        return connection

    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(output, stream)
    sys.stdout, sys.stderr = (open(stream, "w", buffering=1, closefd=False) for stream in (1, 2))  # noqa: SIM115
    os.chdir(root)
    os.environ.update(env)
    sys.argv = ["gunset", *arguments]
    if pool:  # So few images would never be worth a pool.
        executor._POOL_PAYS_AFTER_S = executor._TRIAL_S = 0
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    if as_nobody:
        os.setuid(_NOBODY)
    if not pool:
        sqlite3.connect = traced
        sys.addaudithook(lambda event, values: event in _FILE_EVENTS and root in str(values[0]) and step())
    ready.set()
    try:
        main()
    finally:
        threading._shutdown()  # Python does this first at exit, and so ends the pool; multiprocessing does it last.
