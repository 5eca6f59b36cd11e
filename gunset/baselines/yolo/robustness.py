"""Detecting under many conditions on a GPU, where each image is sent once. Import it only in a child process."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from gunset.baselines.yolo.detector import YoloDetector
from gunset.evaluation.distortions.conditions import distort, needs_host, size_with_longer_side
from gunset.evaluation.distortions.tensor_canvas import distort_batch, resize_batch
from gunset.evaluation.distortions.views import Shot, load_scaled

# Enough to keep the GPU's queue full while some wait for their boxes. More would only take memory.
_AT_THE_GPU = ThreadPoolExecutor(3)


def in_batches(detector: YoloDetector, shots: Sequence[Shot], reference_px: int) -> Iterator[Sequence[Shot]]:
    """Yield runs of shots that fill the network once."""
    start = pixels = 0
    for end, shot in enumerate(shots):
        size = size_with_longer_side(shot.width, shot.height, max(reference_px, detector.size_px))
        own = len(shot.conditions) * int(np.prod(detector.input_shape(*size[::-1])))
        if pixels and pixels + own > detector.batch_pixels:
            yield shots[start:end]
            start, pixels = end, 0
        pixels += own
    yield from [shots[start:]] if shots else []


def detect_on_device(detector: YoloDetector, reference_px: int, shots: Sequence[Shot]) -> list[list[np.ndarray]]:
    """Return each shot's boxes under each of its conditions, in its own pixels."""
    alike = defaultdict(list)
    for index, shot in enumerate(shots):
        sizes = (size_with_longer_side(shot.width, shot.height, side) for side in (reference_px, detector.size_px))
        alike[*sizes, *shot.conditions].append(index)
    groups = [[shots[index] for index in indices] for indices in alike.values()]
    staged = [_stage(group, reference_px, detector) for group in groups]
    batches = (view for pair in zip(groups, staged, strict=True) for view in _views(*pair, reference_px, detector))
    full = [(shot.width, shot.height) for group in groups for _ in group[0].conditions for shot in group]
    boxes = iter(_AT_THE_GPU.submit(detector.detect_batches, batches, full).result())
    found: list[list[np.ndarray]] = [[] for _ in shots]
    for indices, group in zip(alike.values(), groups, strict=True):
        for index in indices * len(group[0].conditions):
            found[index].append(next(boxes))
    return found


def _stage(shots: list[Shot], reference_px: int, detector: YoloDetector) -> dict[int | str, Any]:
    """Return batches that are ready to be sent: by their longer side and, for what the host distorts, by condition."""
    staged: dict[int | str, Any] = {}
    for place, shot in enumerate(shots):
        scaled = load_scaled(shot, reference_px, detector.size_px)
        made: dict[Any, np.ndarray] = {
            name: distort(scaled[reference_px], name, shot.sha256) for name in filter(needs_host, shot.conditions)
        }
        for key, image in (made | scaled).items():
            if key not in staged:
                pinned = detector.device.type == "cuda"
                staged[key] = torch.empty((len(shots), *image.shape), dtype=torch.uint8, pin_memory=pinned)
            staged[key].numpy()[place] = image
    return staged


def _views(shots: list[Shot], staged: dict[int | str, Any], reference_px: int, detector: YoloDetector) -> Iterator[Any]:
    sent = {key: batch.to(detector.device, non_blocking=True) for key, batch in staged.items()}
    for name in shots[0].conditions:
        if name == "clean":
            yield sent[detector.size_px]
            continue
        view = sent[name] if name in sent else distort_batch(sent[reference_px], name, [own.sha256 for own in shots])
        yield resize_batch(view, size_with_longer_side(view.shape[2], view.shape[1], detector.size_px))
