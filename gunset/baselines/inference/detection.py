"""The child process that detects. Threads decode and distort some images while others are in the network."""

import os
import pickle
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gunset.baselines.ensemble.detector import EnsembleDetector, is_ensemble, load_ensemble
from gunset.core.detector import Detector
from gunset.evaluation.distortions.conditions import reference_size, resize
from gunset.evaluation.distortions.views import Shot, load_views

_LATENCY_RUNS = 7


def open_detector(
    weights: Path, device: str | None = None, plain: bool = False, allow_bfloat16: bool = False
) -> Detector:
    if is_ensemble(weights):
        ensemble = load_ensemble(weights)
        members = [open_detector(weights.with_name(name), device, plain, allow_bfloat16) for name in ensemble.members]
        return EnsembleDetector(members, ensemble.fusion)
    if is_classifier(weights):
        from gunset.baselines.classifier.model import ClassifierDetector

        return ClassifierDetector(weights, device)
    from gunset.baselines.yolo.detector import YoloDetector

    return YoloDetector(weights, device, plain, allow_bfloat16)


def is_classifier(weights: Path) -> bool:
    # YOLO's weights hold a network's objects, which this refuses to load.
    with suppress(pickle.UnpicklingError, RuntimeError, OSError):
        saved = torch.load(weights, map_location="meta", weights_only=True, mmap=True)
        return isinstance(saved, dict) and saved.get("kind") == "classifier"
    return False


def detect_in_child(task: tuple[Path, dict[str, Any], int | None, list[Shot]], send: Callable[[Any], None]) -> None:
    """Send what the model is, then for each shot its boxes under each of its conditions."""
    weights, options, reference_px, shots = task
    detector = open_detector(weights, **options)
    reference_px = reference_size([detector.size_px], reference_px)
    # A classifier's time depends on how much there is in the image.
    sample = [view for shot in shots[:1] for view in load_views(shot, reference_px, detector.size_px)]
    facts = {name: getattr(detector, name) for name in ("classes", "size_px", "parameters", "trained_under")}
    send(facts | {"runtime": detector.runs_on, "latency_ms": latency_ms(detector, sample[0] if sample else None)})
    for found in detect_shots(detector, shots, reference_px):
        send(found)


def latency_ms(detector: Detector, sample: np.ndarray | None) -> float:
    """Return the median time from the pixels of one square image to its boxes."""
    image = resize(np.full((1, 1, 3), 128, np.uint8) if sample is None else sample, (detector.size_px,) * 2)
    times = []
    for _ in range(_LATENCY_RUNS):
        start = time.perf_counter()
        detector.detect([image])
        times.append(time.perf_counter() - start)
    return round(1000 * statistics.median(times), 1)


def detect_shots(detector: Detector, shots: Sequence[Shot], reference_px: int) -> Iterator[list[np.ndarray]]:
    if detector.distorts_on_device:
        # Imported here, so that a classifier does not wait for Ultralytics to load.
        from gunset.baselines.yolo.detector import YoloDetector
        from gunset.baselines.yolo.robustness import detect_on_device, in_batches

        assert isinstance(detector, YoloDetector)
        return in_threads(partial(detect_on_device, detector, reference_px), in_batches(detector, shots, reference_px))

    def work(some: Sequence[Shot]) -> list[list[np.ndarray]]:
        views = [load_views(shot, reference_px, detector.size_px) for shot in some]
        found = iter(detector.detect([view for own in views for view in own]))
        return [[_in_pixels_of(shot, view, next(found)) for view in own] for shot, own in zip(some, views, strict=True)]

    step = max(1, detector.batch // max((len(shot.conditions) for shot in shots), default=1))
    return in_threads(work, (shots[start : start + step] for start in range(0, len(shots), step)))


def in_threads(work: Callable[[Any], list[Any]], batches: Iterable[Any]) -> Iterator[Any]:
    """Yield the items of `work(batch)` for each batch, in order."""
    threads, pending = int(os.environ["OMP_NUM_THREADS"]), deque[Future[list[Any]]]()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            pending.append(pool.submit(work, batch))
            if len(pending) > 2 * threads:  # A long queue would keep a failure waiting for all the rest.
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _in_pixels_of(shot: Shot, view: np.ndarray, rows: np.ndarray) -> np.ndarray:
    scales = [shot.width / view.shape[1], shot.height / view.shape[0]]
    return (rows * [*scales, *scales, 1, 1]).astype(np.float32)
