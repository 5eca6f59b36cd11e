"""Starting Ultralytics in a child process, with nothing that phones home or touches the user's own settings."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gunset.core.devices import choose_device, run_with_torch
from gunset.core.errors import GunsetError

_REPORTERS = ("sync", "clearml", "comet", "dvc", "mlflow", "raytune")


def run_with_ultralytics(function: str, argument: Any, log: Path | None = None) -> Iterator[Any]:
    with tempfile.TemporaryDirectory(prefix="gunset-") as config:
        (Path(config) / "Ultralytics").mkdir()
        for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # Else the dataset check downloads it, though we draw nothing.
            (Path(config) / "Ultralytics" / font).touch()
        env = {name: value for name, value in os.environ.items() if name != "ULTRALYTICS_API_KEY"}
        env.update(YOLO_CONFIG_DIR=config, YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", ULTRALYTICS_SAFE_LOAD="1")
        yield from run_with_torch(function, argument, log, env)


def prepare(device: str | None) -> str:
    """In the child: turn off reporting, and return the device to use."""
    from ultralytics import settings

    settings.update(dict.fromkeys(_REPORTERS, False))
    return choose_device(device)


def use_every_thread() -> int:
    """In the child: undo Ultralytics' choice of one thread fewer than there are cores, and return their number."""
    import torch

    torch.set_num_threads(threads := int(os.environ["OMP_NUM_THREADS"]))
    return threads


def require_detector(network: Any, name: str) -> None:
    """In the child: refuse a network whose output is not plain boxes."""
    if (head := type(network.model[-1]).__name__) not in ("Detect", "v10Detect"):
        raise GunsetError(f"{name} ends in a {head} layer; name a YOLO detector, such as yolo11n or yolov8s.")
