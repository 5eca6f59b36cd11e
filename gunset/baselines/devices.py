"""Starting PyTorch in a child process, and there choosing and naming what a network runs on."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from gunset.core.errors import GunsetError
from gunset.core.executor import worker_count
from gunset.core.processes import run_in_child
from gunset.core.progress import progress


def run_with_torch(
    function: str, argument: Any, log: Path | None = None, env: Mapping[str, str] = os.environ
) -> Iterator[Any]:
    """As `run_in_child`. With no `log`, the one in the user's cache folder is used."""
    # Threads that spin while they wait make training many times slower once anything else wants a core.
    env = {"OMP_WAIT_POLICY": "PASSIVE", **env, "OMP_NUM_THREADS": str(worker_count())}
    return run_in_child(function, argument, log or platformdirs.user_cache_path("gunset") / "predict.log", env)


def follow_training(title: str, messages: Iterator[Any]) -> dict[str, Any]:
    """Show the progress of a child that sends its number of steps, then counts of them, and return its record."""
    with progress(f"Training {title}, steps", next(messages)) as advance:
        while isinstance(message := next(messages), int):
            advance(message)
    list(messages)
    return message


def choose_device(device: str | None) -> str:
    """Return `cpu`, `mps` or GPU numbers with commas between."""
    import torch

    present = [*map(str, range(torch.cuda.device_count())), *["mps"] * torch.backends.mps.is_available(), "cpu"]
    if device is None:
        return present[0]
    asked = [
        "0" if part == "cuda" else part.removeprefix("cuda:") for part in device.lower().replace(" ", "").split(",")
    ]
    if not set(asked) <= set(present):
        raise GunsetError(f"This machine has no device {device}; leave it out, or use one of: {', '.join(present)}.")
    return ",".join(asked)


def describe_hardware(device: str) -> str:
    """Name the processor or the cards."""
    import torch

    if device in ("cpu", "mps"):
        return f"{torch.cpu.get_capabilities()['cpu_name']} ({device})"
    return ", ".join(torch.cuda.get_device_name(int(number)) for number in device.split(","))
