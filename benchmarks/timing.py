"""Timing a command, with the processes that it starts."""

import os
import subprocess
from pathlib import Path


def run_timed(*command: str | Path) -> tuple[float, float]:
    """Return the command's CPU and wall seconds."""
    before = os.times()
    subprocess.run(command, check=True, capture_output=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), after.elapsed - before.elapsed
