"""Weights that can be handed out."""

import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gunset.baselines.ensemble.detector import is_ensemble, load_ensemble, save_ensemble
from gunset.baselines.yolo.environment import run_with_ultralytics
from gunset.core.checksums import file_sha256
from gunset.core.file_names import safe_name
from gunset.core.files import link_or_copy

_PLACES = ("data", "model", "project", "name", "save_dir", "resume", "pretrained")


def share_weights(detectors: Mapping[str, Path], folder: Path) -> None:
    """Write each detector into `folder` under its name: as a .pt file or, if it is an ensemble, as a folder."""
    folder.mkdir(exist_ok=True)
    ensembles = {path: load_ensemble(path) for path in detectors.values() if is_ensemble(path)}
    files = [path.with_name(name) for path, ensemble in ensembles.items() for name in ensemble.members]
    files += [path for path in detectors.values() if path not in ensembles]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        copies = {path: Path(scratch, f"{file_sha256(path)}.pt") for path in files}
        originals = {copy: path for path, copy in copies.items()}
        list(run_with_ultralytics(f"{__name__}:copy_in_child", originals))
        for name, path in detectors.items():
            stem = safe_name(re.sub(r"[:\s]+", "-", name))
            if ensemble := ensembles.get(path):
                members = [copies[path.with_name(member)] for member in ensemble.members]
                save_ensemble(folder / stem, members, ensemble.size_px, ensemble.fusion)
            else:
                link_or_copy(copies[path], folder / f"{stem}.pt")


def copy_in_child(originals: dict[Path, Path], send: Callable[[Any], None]) -> None:
    """Ultralytics records in a checkpoint the folders and the git remote that it was trained in."""
    import torch

    from gunset.baselines.inference.detection import is_classifier
    from gunset.baselines.yolo.weights import load_model

    for target, weights in originals.items():
        if is_classifier(weights):
            shutil.copyfile(weights, target)
            continue
        checkpoint = load_model(weights).ckpt
        model = checkpoint["model"].half()
        model.args = {name: value for name, value in checkpoint["train_args"].items() if name not in _PLACES}
        model.yaml["yaml_file"] = Path(model.yaml.get("yaml_file", "")).name
        model.pt_path = None
        kept = {name: checkpoint[name] for name in ("version", "preparation", "trained_under") if name in checkpoint}
        torch.save({"model": model, "train_args": model.args, **kept}, target)
