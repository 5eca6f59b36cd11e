"""Starting PyTorch in a child process."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gunset.core.executor import worker_count
from gunset.core.processes import run_in_child


def run_with_torch(function: str, argument: Any, log: Path) -> Iterator[Any]:
    env = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ, "OMP_NUM_THREADS": str(worker_count())}
    return run_in_child(function, argument, log, env)
