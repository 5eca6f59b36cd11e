"""Starting Ultralytics in a child process, with nothing that phones home or touches the user's own settings."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gunset.core.executor import worker_count
from gunset.core.processes import run_in_child

_REPORTERS = ("sync", "clearml", "comet", "dvc", "mlflow", "raytune")


def run_with_ultralytics(function: str, argument: Any, log: Path) -> Iterator[Any]:
    with tempfile.TemporaryDirectory(prefix="gunset-") as config:
        (Path(config) / "Ultralytics").mkdir()
        for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # Else the dataset check downloads it, though we draw nothing.
            (Path(config) / "Ultralytics" / font).touch()
        env = {name: value for name, value in os.environ.items() if name != "ULTRALYTICS_API_KEY"}
        env.update(YOLO_CONFIG_DIR=config, YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", ULTRALYTICS_SAFE_LOAD="1")
        env.update(OMP_NUM_THREADS=str(worker_count()))
        # Threads that spin while they wait make training many times slower once anything else wants a core.
        env.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        yield from run_in_child(function, argument, log, env)


def prepare(device: str | None) -> str:
    """In the child: turn off reporting, and return the device to use."""
    import torch
    from ultralytics import settings

    settings.update(dict.fromkeys(_REPORTERS, False))
    return device or ("0" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")


def use_every_thread() -> None:
    """In the child: undo Ultralytics' choice of one thread fewer than there are cores."""
    import torch

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
