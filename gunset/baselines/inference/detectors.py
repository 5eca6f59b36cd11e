"""Opening any saved detector. Import it only in a child process."""

import pickle
from contextlib import suppress
from pathlib import Path

import torch

from gunset.baselines.ensemble.detector import EnsembleDetector, is_ensemble, load_ensemble
from gunset.core.detector import Detector


def open_detector(
    weights: Path, device: str | None = None, plain: bool = False, allow_bfloat16: bool = False
) -> Detector:
    if is_ensemble(weights):
        ensemble = load_ensemble(weights)
        members = [open_detector(weights.with_name(name), device, plain, allow_bfloat16) for name in ensemble.members]
        return EnsembleDetector(members, ensemble.fusion)
    if is_classifier(weights):
        from gunset.baselines.classifier.detector import ClassifierDetector

        return ClassifierDetector(weights, device)
    from gunset.baselines.yolo.detector import YoloDetector

    return YoloDetector(weights, device, plain, allow_bfloat16)


def is_classifier(weights: Path) -> bool:
    # YOLO's weights hold a network's objects, which this refuses to load.
    with suppress(pickle.UnpicklingError, RuntimeError, OSError):
        saved = torch.load(weights, map_location="meta", weights_only=True, mmap=True)
        return isinstance(saved, dict) and saved.get("kind") == "classifier"
    return False
