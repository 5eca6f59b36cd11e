"""Starting Ultralytics in a child process, with nothing that phones home or touches the user's own settings."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gunset.core.errors import GunsetError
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
    """In the child: turn off reporting, and return `cpu`, `mps` or GPU numbers with commas between."""
    import torch
    from ultralytics import settings

    settings.update(dict.fromkeys(_REPORTERS, False))
    present = [*map(str, range(torch.cuda.device_count())), *["mps"] * torch.backends.mps.is_available(), "cpu"]
    if device is None:
        return present[0]
    asked = [
        "0" if part == "cuda" else part.removeprefix("cuda:") for part in device.lower().replace(" ", "").split(",")
    ]
    if not set(asked) <= set(present):
        raise GunsetError(f"This machine has no device {device}; leave it out, or use one of: {', '.join(present)}.")
    return ",".join(asked)


def use_every_thread() -> int:
    """In the child: undo Ultralytics' choice of one thread fewer than there are cores, and return their number."""
    import torch

    torch.set_num_threads(threads := int(os.environ["OMP_NUM_THREADS"]))
    return threads


def describe_hardware(device: str) -> str:
    """In the child: name the processor or the cards."""
    import torch
    from ultralytics.utils.torch_utils import get_cpu_info

    if device in ("cpu", "mps"):
        return f"{get_cpu_info()} ({device})"
    return ", ".join(torch.cuda.get_device_name(int(number)) for number in device.split(","))


def require_detector(network: Any, name: str) -> None:
    """In the child: refuse a network whose output is not plain boxes."""
    if (head := type(network.model[-1]).__name__) not in ("Detect", "v10Detect"):
        raise GunsetError(f"{name} ends in a {head} layer; name a YOLO detector, such as yolo11n or yolov8s.")
