"""Timing a command, with the processes that it starts."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

GUNSET = Path(shutil.which("gunset", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"))
SHARED = Path(__file__).resolve().parents[2] / "shared"


class Timed(NamedTuple):
    cpu_s: float
    wall_s: float
    output: str


def run_timed(*command, cwd=None, cache=None) -> Timed:
    """The user's cache folder is `cache`, or else an empty one."""
    with tempfile.TemporaryDirectory() as empty:
        env = os.environ | {"XDG_CACHE_HOME": str(cache or empty)}
        cpu_s, start = sum(os.times()[2:4]), time.perf_counter()
        done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
        timed = Timed(sum(os.times()[2:4]) - cpu_s, time.perf_counter() - start, done.stdout)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return timed
