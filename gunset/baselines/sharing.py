"""Weights that can be handed out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gunset.baselines.yolo_environment import run_with_ultralytics

_PLACES = ("data", "model", "project", "name", "save_dir", "resume", "pretrained")


def copy_without_paths(weights: Path, target: Path) -> None:
    """Ultralytics records in a checkpoint the folders and the git remote that it was trained in."""
    target.parent.mkdir(exist_ok=True)
    list(run_with_ultralytics(f"{__name__}:copy_in_child", (weights, target), weights.with_name("share.log")))


def copy_in_child(task: tuple[Path, Path], send: Callable[[Any], None]) -> None:
    import torch
    from ultralytics.nn.tasks import torch_safe_load

    checkpoint = torch_safe_load(task[0])[0]
    model = checkpoint["model"]
    model.args = {name: value for name, value in checkpoint["train_args"].items() if name not in _PLACES}
    model.yaml["yaml_file"] = Path(model.yaml.get("yaml_file", "")).name
    model.pt_path = None
    torch.save({"model": model, "train_args": model.args, "version": checkpoint["version"]}, task[1])
