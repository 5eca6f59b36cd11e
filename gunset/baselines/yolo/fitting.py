"""The child process that trains. Only it imports Ultralytics, which patches Pillow and PyTorch."""

import csv
import platform
import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import ultralytics
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.utils import remove_colorstr
from ultralytics.utils.torch_utils import get_flops, get_num_params, strip_optimizer

from gunset.baselines.scheduling import Place
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo.checkpoints import WEIGHTS, Checkpoints
from gunset.baselines.yolo.environment import prepare, require_detector
from gunset.baselines.yolo.preparation import Preparation
from gunset.baselines.yolo.trainers import FastTrainer, OrdinaryTrainer, configured, reason_for_ordinary_path
from gunset.baselines.yolo.weights import download_pretrained, load_model
from gunset.core.devices import describe_hardware
from gunset.core.errors import GunsetError


def train(task: tuple[BaselineSettings, Checkpoints, Place], send: Callable[[Any], None]) -> None:
    """Send the number of steps if it is known, then a count of steps as they finish, then the run's record."""
    settings, kept, place = task
    device = prepare(place.device)
    arguments, reason = _arguments(settings, kept, device), reason_for_ordinary_path(settings, device)

    def on_start(trainer: Any) -> None:
        send(len(trainer.train_loader) * trainer.epochs)
        send(len(trainer.train_loader) * trainer.start_epoch)

    # Several GPUs train in further processes, which get their callbacks pickled and cannot reach `send`.
    silent = kept.finished.exists() or "," in device
    if silent:
        send(None)
    if not kept.finished.exists():
        if kept.last.exists():
            model = load_model(kept.last)
            arguments |= {"resume": str(kept.last), "batch": model.ckpt["train_args"]["batch"]}
        else:
            model = _first_model(settings)
        kept.watch(model)
        if not silent:
            model.add_callback("on_train_start", on_start)
            model.add_callback("on_train_batch_end", lambda trainer: send(1))
        model.train(configured(OrdinaryTrainer if reason else FastTrainer, settings, place.sharers), **arguments)
    send(_keep(kept, settings, device))


def _arguments(settings: BaselineSettings, kept: Checkpoints, device: str) -> dict[str, Any]:
    arguments = {
        "data": str(kept.folder / "data/data.yaml"),
        **settings.model_dump(include={"imgsz", "epochs", "batch", "seed", "pretrained"}),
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
    return arguments


def _first_model(settings: BaselineSettings) -> Any:
    path = Path(settings.model)
    name = path.name.removesuffix(".pt").removesuffix(".yaml").lower()
    is_weights = path.is_file() and path.suffix == ".pt"
    model = load_model(path) if is_weights else _architecture(path, name)
    require_detector(model.model, path.name)
    if is_weights or not settings.pretrained:
        return model
    remedy = "name a .pt file as the model, or train from scratch with --no-pretrained (pretrained: false)."
    if path.is_file():
        raise GunsetError(f"{path.name} is an architecture, with no pretrained weights; {remedy}")
    try:
        return load_model(download_pretrained(name))
    except (OSError, RuntimeError) as error:
        raise GunsetError(f"The pretrained weights {name}.pt could not be downloaded; go online, {remedy}") from error


def _architecture(path: Path, name: str) -> Any:
    try:
        return YOLO(path if path.is_file() else f"{name.removesuffix('u')}.yaml")
    except Exception as error:  # A file that describes something else can raise anything.
        problem = "cannot be loaded as a YOLO model" if path.is_file() else "is neither a file nor a known model"
        raise GunsetError(f"{path} {problem}; try yolo11n, yolov8s or a detector's .pt file.") from error


def _keep(kept: Checkpoints, settings: BaselineSettings, device: str) -> dict[str, Any]:
    weights = kept.folder / WEIGHTS
    shutil.copyfile(kept.best, weights)
    start = Path(settings.model)
    inherited = load_model(start).ckpt.get("trained_under", []) if start.is_file() and start.suffix == ".pt" else []
    carried = {
        "preparation": settings.model_dump(include=set(Preparation._fields)),
        "trained_under": sorted({*inherited, settings.train_under} - {"none"}),
    }
    saved = strip_optimizer(weights, updates=carried)
    with (kept.scratch / "results.csv").open(newline="") as file:  # An epoch that was cut short is listed twice.
        epochs = {int(float(row["epoch"])): row for row in csv.DictReader(file)}
    return {
        "parameters": get_num_params(saved["model"]),
        "gflops": round(get_flops(saved["model"].float(), settings.imgsz), 3),
        "val_ap50_by_epoch": [float(row["metrics/mAP50(B)"]) for row in epochs.values()],
        **kept.notes(),
        "hardware": describe_hardware(device),
        "versions": {"python": platform.python_version(), "ultralytics": ultralytics.__version__}
        | {name: version(name) for name in ("gunset", "torch")},
    }
