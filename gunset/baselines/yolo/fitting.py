"""The child process that trains. Only it imports Ultralytics, which patches Pillow and PyTorch."""

import csv
import platform
import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs
import torch
import ultralytics
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.utils import remove_colorstr
from ultralytics.utils.torch_utils import get_flops, get_num_params, strip_optimizer

from gunset.baselines.devices import describe_hardware
from gunset.baselines.preparation import Preparation
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo.checkpoints import WEIGHTS, Checkpoints
from gunset.baselines.yolo.environment import prepare, require_detector, use_every_thread
from gunset.core.errors import GunsetError


def train(task: tuple[BaselineSettings, Checkpoints], send: Callable[[Any], None]) -> None:
    """Send the number of steps if it is known, then a count of steps as they finish, then the run's record."""
    settings, kept = task
    device = prepare(settings.device)
    arguments = {
        "data": str(kept.folder / "data/data.yaml"),
        **settings.model_dump(include={"imgsz", "epochs", "batch", "seed"}),
        **{"device": device, "save_dir": str(kept.scratch), "exist_ok": True, "plots": False},
        # Else training would differ wherever albumentations happens to be installed.
        "augmentations": [],
        # Ultralytics' float16 mode downloads a model to check itself with.
        "amp": "bf16" if device[0].isdecimal() and torch.cuda.is_bf16_supported(including_emulation=False) else False,
        **settings.options,
    }
    try:
        get_cfg(overrides=dict(arguments))
    except (SyntaxError, TypeError, ValueError) as error:
        cause = remove_colorstr(str(error)).splitlines()[0]
        raise GunsetError(f"Ultralytics refuses the baseline's options: {cause}") from error

    def on_start(trainer: Any) -> None:
        if device == "cpu":
            _speed_up_on_cpu(trainer.model)
        send(len(trainer.train_loader) * trainer.epochs)
        send(len(trainer.train_loader) * trainer.start_epoch)

    # Several GPUs train in further processes, which get their callbacks pickled and cannot reach `send`.
    silent = kept.finished.exists() or "," in device
    if silent:
        send(None)
    if not kept.finished.exists():
        resumed = kept.last.exists()
        model = YOLO(kept.last) if resumed else _first_model(settings)
        kept.watch(model)
        if not silent:
            model.add_callback("on_train_start", on_start)
            model.add_callback("on_train_batch_end", lambda trainer: send(1))
        model.train(**arguments, **({"resume": str(kept.last)} if resumed else {"pretrained": settings.pretrained}))
    send(_keep(kept, settings, device))


def _first_model(settings: BaselineSettings) -> Any:
    path = Path(settings.model)
    name = path.name.removesuffix(".pt").removesuffix(".yaml").lower()
    try:
        model = YOLO(path if path.is_file() else f"{name.removesuffix('u')}.yaml")
    except Exception as error:  # Unpickling a file that is something else can raise anything.
        problem = "cannot be loaded as a YOLO model" if path.is_file() else "is neither a file nor a known model"
        raise GunsetError(f"{settings.model} {problem}; try yolo11n, yolov8s or a detector's .pt file.") from error
    require_detector(model.model, path.name)
    if not settings.pretrained or (path.is_file() and path.suffix == ".pt"):
        return model
    remedy = "name a .pt file as the model, or train from scratch with --no-pretrained (pretrained: false)."
    if path.is_file():
        raise GunsetError(f"{path.name} is an architecture, with no pretrained weights; {remedy}")
    try:
        return YOLO(platformdirs.user_cache_path("gunset", ensure_exists=True) / f"{name}.pt")
    except (OSError, RuntimeError) as error:
        raise GunsetError(f"The pretrained weights {name}.pt could not be downloaded; go online, {remedy}") from error


def _speed_up_on_cpu(model: Any) -> None:
    """Use channels-last and, where the processor has it, bfloat16. Together they halve the time of a step."""
    use_every_thread()
    model.to(memory_format=torch.channels_last)
    if not torch.cpu._is_avx512_bf16_supported():
        return
    predict = model.predict

    def predict_in_bfloat16(pictures: Any, *arguments: Any, **options: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            output = predict(pictures.contiguous(memory_format=torch.channels_last), *arguments, **options)
        # The loss needs full precision to tell boxes apart.
        return torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.float, output)

    model.predict = predict_in_bfloat16


def _keep(kept: Checkpoints, settings: BaselineSettings, device: str) -> dict[str, Any]:
    weights = kept.folder / WEIGHTS
    shutil.copyfile(kept.best, weights)
    strip_optimizer(weights, updates={"preparation": settings.model_dump(include=set(Preparation._fields))})
    network = YOLO(weights).model
    with (kept.scratch / "results.csv").open(newline="") as file:  # An epoch that was cut short is listed twice.
        epochs = {int(float(row["epoch"])): row for row in csv.DictReader(file)}
    return {
        "parameters": get_num_params(network),
        "gflops": round(get_flops(network, settings.imgsz), 3),
        "val_ap50_by_epoch": [float(row["metrics/mAP50(B)"]) for row in epochs.values()],
        "hardware": describe_hardware(device),
        "versions": {"python": platform.python_version(), "ultralytics": ultralytics.__version__}
        | {name: version(name) for name in ("gunset", "torch")},
    }
