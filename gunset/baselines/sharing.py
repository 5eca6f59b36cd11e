"""Weights that can be handed out."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gunset.baselines.ensemble import is_ensemble, load_ensemble, save_ensemble
from gunset.baselines.yolo_environment import run_with_ultralytics
from gunset.core.names import safe_name

_PLACES = ("data", "model", "project", "name", "save_dir", "resume", "pretrained")


def share_weights(weights: Path, folder: Path, name: str) -> None:
    """Write a detector into `folder`, as `name.pt` or, if it is an ensemble, as the folder `name`."""
    folder.mkdir(exist_ok=True)
    if not is_ensemble(weights):
        _copy_without_paths([(weights, folder / f"{safe_name(name)}.pt")])
        return
    ensemble = load_ensemble(weights)
    with tempfile.TemporaryDirectory(prefix="gunset-") as scratch:
        copies = [Path(scratch, member) for member in ensemble.members]
        _copy_without_paths([(weights.with_name(copy.name), copy) for copy in copies])
        save_ensemble(folder / safe_name(name), copies, ensemble.size_px, ensemble.fusion)


def _copy_without_paths(pairs: list[tuple[Path, Path]]) -> None:
    """Ultralytics records in a checkpoint the folders and the git remote that it was trained in."""
    list(run_with_ultralytics(f"{__name__}:copy_in_child", pairs))


def copy_in_child(pairs: list[tuple[Path, Path]], send: Callable[[Any], None]) -> None:
    import torch
    from ultralytics.nn.tasks import torch_safe_load

    from gunset.baselines.detectors import is_classifier

    for weights, target in pairs:
        if is_classifier(weights):
            shutil.copyfile(weights, target)
            continue
        checkpoint = torch_safe_load(weights)[0]
        model = checkpoint["model"]
        model.args = {name: value for name, value in checkpoint["train_args"].items() if name not in _PLACES}
        model.yaml["yaml_file"] = Path(model.yaml.get("yaml_file", "")).name
        model.pt_path = None
        kept = {name: checkpoint[name] for name in ("version", "preparation")}
        torch.save({"model": model, "train_args": model.args, **kept}, target)
