"""Starting PyTorch in a child process, and there choosing and naming what a network runs on."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from gunset.core.errors import GunsetError
from gunset.core.executor import worker_count
from gunset.core.processes import run_in_child
from gunset.core.progress import progress

FAST_GPU = "GUNSET_FAST_GPU"


def wants_fast_gpu() -> bool:
    """The fast paths are held to Ultralytics on a CPU, and stay off until `benchmarks/gpu.py` has passed on a GPU."""
    return os.environ.get(FAST_GPU, "").lower() in ("1", "true", "yes")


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
    """Return `cpu`, `mps` or GPU numbers with commas between. By default it is the first GPU that works."""
    import torch

    gpus = [str(number) for number in range(torch.cuda.device_count())]
    others = [*["mps"] * torch.backends.mps.is_available(), "cpu"]
    if device is None:
        return next((number for number in gpus if _fault_of(number) is None), others[0])
    asked = named_devices(device)
    if not set(asked) <= {*gpus, *others}:
        present = ", ".join(gpus + others)
        raise GunsetError(f"This machine has no device {device}; leave it out, or use one of: {present}.")
    for number in filter(str.isdecimal, asked):
        if fault := _fault_of(number):
            raise GunsetError(
                f"PyTorch {torch.__version__} cannot use GPU {number} ({fault}); "
                "install a build that suits the card and its driver, or use --device cpu."
            )
    return ",".join(asked)


def named_devices(device: str) -> list[str]:
    parts = device.lower().replace(" ", "").split(",")
    return list(dict.fromkeys("0" if part == "cuda" else part.removeprefix("cuda:") for part in parts))


def _fault_of(gpu: str) -> str | None:
    """PyTorch counts cards that its build has no kernels for, or whose driver is too old."""
    import torch

    try:
        (torch.ones(1, device=torch_device(gpu)) + 1).item()
    except (RuntimeError, AssertionError) as error:
        print(f"GPU {gpu} cannot be used: {error}")
        return str(error).splitlines()[0].rstrip(".")
    return None


def torch_device(name: str) -> Any:
    import torch

    return torch.device(f"cuda:{name}" if name.isdecimal() else name)


def fastest_layout(device: Any) -> Any:
    """Channels-last is faster, but gives wrong results on Apple's mps."""
    import torch

    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def has_cpu_bfloat16() -> bool:
    import torch

    return torch.cpu._is_avx512_bf16_supported()


def to_device(array: np.ndarray, device: Any) -> Any:
    """Return the array as a tensor there, in at most single precision, without waiting for the device's queue."""
    import torch

    tensor = torch.tensor(array, dtype=torch.float32 if array.dtype == float else None)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def describe_hardware(device: str) -> str:
    """Name the processor or the cards."""
    import torch

    if device in ("cpu", "mps"):
        # Older PyTorch knows only the instruction set.
        named = hasattr(torch.cpu, "get_capabilities")
        processor = torch.cpu.get_capabilities()["cpu_name"] if named else torch.backends.cpu.get_cpu_capability()
        return f"{processor} ({device})"
    return ", ".join(torch.cuda.get_device_name(int(number)) for number in device.split(","))
