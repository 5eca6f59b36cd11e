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
from ultralytics.utils.torch_utils import get_cpu_info, get_flops, get_num_params

from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo_environment import prepare, use_every_thread
from gunset.core.errors import GunsetError
from gunset.core.files import write_atomically


def train(task: tuple[BaselineSettings, Path, dict[str, int]], send: Callable[[Any], None]) -> None:
    """Send the number of steps, then a count of steps as they finish, then the run's record."""
    settings, folder, sizes = task
    device = prepare(settings.device)
    run, last, best = folder / "ultralytics", folder / "ultralytics/whole-last.pt", folder / "ultralytics/whole-best.pt"
    finished = run / "finished"
    arguments = {
        "data": str(folder / "data/data.yaml"),
        **settings.model_dump(include={"imgsz", "epochs", "batch", "seed"}),
        **{"device": device, "save_dir": str(run), "exist_ok": True, "plots": False},
        **settings.options,
    }
    try:
        get_cfg(overrides=dict(arguments))
    except (SyntaxError, TypeError, ValueError) as error:
        raise GunsetError(f"Ultralytics refuses the baseline's options: {str(error).splitlines()[0]}") from error

    def on_start(trainer: Any) -> None:
        loaded = {"train": len(trainer.train_loader.dataset), "val": len(trainer.test_loader.dataset)}
        if loaded != sizes and "fraction" not in settings.options:
            raise GunsetError(f"Ultralytics took {loaded} of the pictures {sizes}; see {folder / 'train.log'}.")
        if device == "cpu":
            _speed_up_on_cpu(trainer.model)
        send(len(trainer.train_loader) * trainer.epochs)
        send(len(trainer.train_loader) * trainer.start_epoch)

    def on_save(trainer: Any) -> None:
        # Ultralytics rewrites its checkpoints in place, so a kill could leave half of one.
        if trainer.best_fitness == trainer.fitness:
            write_atomically(best, trainer.best.read_bytes())
        if trainer.stop:
            finished.touch()
        write_atomically(last, trainer.last.read_bytes())

    if finished.exists():
        send(0)
    else:
        model = YOLO(last) if last.exists() else _first_model(settings)
        model.add_callback("on_train_start", on_start)
        model.add_callback("on_train_batch_end", lambda trainer: send(1))
        model.add_callback("on_model_save", on_save)
        model.train(**arguments, **({"resume": str(last)} if last.exists() else {"pretrained": settings.pretrained}))
    send(_keep(best, folder / "weights.pt", run / "results.csv", settings, device))


def _first_model(settings: BaselineSettings) -> Any:
    path = Path(settings.model)
    if path.is_file():
        return YOLO(path, task="detect")
    name = path.name.removesuffix(".pt").removesuffix(".yaml").lower()
    try:
        untrained = YOLO(f"{name.removesuffix('u')}.yaml", task="detect")
    except (FileNotFoundError, KeyError) as error:
        raise GunsetError(f"{settings.model} is neither a file nor a known model; try yolo11n or yolov8s.") from error
    if not settings.pretrained:
        return untrained
    try:
        return YOLO(platformdirs.user_cache_path("gunset", ensure_exists=True) / f"{name}.pt")
    except (OSError, RuntimeError) as error:
        raise GunsetError(
            f"The pretrained weights {name}.pt could not be downloaded; go online, name a .pt file as the model, "
            "or set pretrained: false to train from scratch."
        ) from error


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


def _keep(best: Path, weights: Path, results: Path, settings: BaselineSettings, device: str) -> dict[str, Any]:
    shutil.copyfile(best, weights)
    ultralytics.utils.torch_utils.strip_optimizer(weights)
    network = YOLO(weights).model
    with results.open(newline="") as file:
        epochs = {int(float(row["epoch"])): row for row in csv.DictReader(file)}
    hardware = torch.cuda.get_device_name() if device not in ("cpu", "mps") else get_cpu_info()
    return {
        "parameters": get_num_params(network),
        "gflops": round(get_flops(network, settings.imgsz), 3),
        "val_ap50_by_epoch": [float(row["metrics/mAP50(B)"]) for row in epochs.values()],
        "hardware": f"{hardware} ({device})",
        "versions": {"python": platform.python_version(), "ultralytics": ultralytics.__version__}
        | {name: version(name) for name in ("gunset", "torch")},
    }
