"""Running a detector over a dataset, under any conditions."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gunset.baselines.ensemble.detector import (
    ENSEMBLE,
    box_table,
    fuse_tables,
    is_ensemble,
    joint_classes,
    load_ensemble,
)
from gunset.baselines.ensemble.fusion import Fusion
from gunset.baselines.yolo.checkpoints import WEIGHTS
from gunset.baselines.yolo.environment import run_with_ultralytics
from gunset.core.cache import Cache
from gunset.core.checksums import digest, file_sha256
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items, on_cluster
from gunset.core.progress import progress
from gunset.evaluation.distortions.conditions import reference_size
from gunset.evaluation.distortions.views import Shot, shots_of

_METHOD = "predictions-1"
_SAVE_EVERY, _ROW_BYTES = 1000, 24
_VIEWS_OF_A_TASK = 4000  # A cluster's worker loads the model for each task, which takes as long as some 1,000 views.
_TIMED_IMAGES = 7


class Predictions(NamedTuple):
    """For each condition, boxes with the columns `file`, `label`, the corners and `score`."""

    classes: list[str]
    reference_px: int | None
    boxes: dict[str, pd.DataFrame]
    facts: dict[str, Any]  # A model's `size_px`, `parameters`, `trained_under`, `runtime` and `latency_ms`.


def predict(
    weights: Path,
    dataset: Dataset,
    conditions: Sequence[str] | Mapping[str, Sequence[str]] = ("clean",),
    *,
    reference_px: int | None = None,
    device: str | None = None,
    plain: bool = False,
    allow_bfloat16: bool = False,
    cache: Cache | None = None,
) -> Predictions:
    """Return what the weights find, running them only on the images and conditions that the cache lacks.

    `conditions` can differ by file. `plain` runs the network in PyTorch and float32, in place of the fastest runtime.
    `allow_bfloat16` lets that runtime use bfloat16.
    """
    weights = find_weights(weights)
    if is_ensemble(weights):
        ensemble = load_ensemble(weights)
        reference_px = reference_size([ensemble.size_px], reference_px)
        alone = partial(
            predict, reference_px=reference_px, device=device, plain=plain, allow_bfloat16=allow_bfloat16, cache=cache
        )
        members = [alone(weights.with_name(name), dataset, conditions) for name in ensemble.members]
        return fuse_predictions(members, ensemble.fusion)
    files = dataset.images["file"]
    wanted = conditions if isinstance(conditions, Mapping) else dict.fromkeys(files, conditions)
    shots = [shot._replace(conditions=wanted[file]) for shot, file in zip(shots_of(dataset, ()), files, strict=True)]
    options = {"device": device, "plain": plain, "allow_bfloat16": allow_bfloat16}
    model = f"{_METHOD}:{digest(file_sha256(weights), options)}"
    known = cache.load(model, ["facts"]) if cache else {}
    facts, found = json.loads(known.get("facts", "{}")), {}

    def method() -> str:
        return f"{model}:{reference_size([facts['size_px']], reference_px)}"

    if cache and facts:
        found = cache.load(method(), [key for shot in shots for key in _keys(shot)])
    missing = _missing(shots, found)
    if missing or not facts:
        with progress("Detecting", sum(len(shot.conditions) for shot in missing)) as advance:
            detect = _detect_on_cluster if on_cluster() else _detect
            messages = detect(weights.resolve(), options, reference_px, missing)
            facts = next(messages)
            unsaved: dict[str, bytes] = {}
            if cache:
                cache.save(model, {"facts": json.dumps(facts).encode()})
            for shot, boxes in zip(missing, messages, strict=True):
                unsaved |= {key: rows.tobytes() for key, rows in zip(_keys(shot), boxes, strict=True)}
                advance(len(boxes))
                if len(unsaved) >= _SAVE_EVERY or shot is missing[-1]:
                    if cache:
                        cache.save(method(), unsaved)
                    found |= unsaved
                    unsaved = {}
    packed: dict[str, dict[str, bytes]] = {name: {} for name in (() if wanted is conditions else conditions)}
    for file, shot in zip(files, shots, strict=True):
        for name, key in zip(shot.conditions, _keys(shot), strict=True):
            packed.setdefault(name, {})[file] = found[key]
    classes = facts.pop("classes")
    tables = {name: _table(by_file, classes) for name, by_file in packed.items()}
    return Predictions(classes, reference_size([facts["size_px"]], reference_px), tables, facts)


def fuse_predictions(members: Sequence[Predictions], fusion: Fusion) -> Predictions:
    classes, facts = joint_classes(member.classes for member in members), [member.facts for member in members]
    boxes = {name: fuse_tables([each.boxes[name] for each in members], classes, fusion) for name in members[0].boxes}
    if not all(facts):  # Nothing is known of a Python function.
        return Predictions(classes, members[0].reference_px, boxes, {})
    joint = {"size_px": max(own["size_px"] for own in facts), "runtime": facts[0]["runtime"]}
    joint["trained_under"] = sorted({suite for own in facts for suite in own.get("trained_under", ())})
    joint["parameters"] = sum(own["parameters"] for own in facts)
    joint["latency_ms"] = round(sum(own["latency_ms"] for own in facts) + _fusing_ms(members, classes, fusion), 1)
    return Predictions(classes, members[0].reference_px, boxes, joint)


def find_weights(model: Path) -> Path:
    """Return the file that holds a detector, given that file or its run's folder."""
    weights = next((model / name for name in (WEIGHTS, ENSEMBLE) if (model / name).is_file()), model)
    if not weights.is_file() or not (weights.suffix == ".pt" or is_ensemble(weights)):
        if runs := sorted(model.glob(f"*/{WEIGHTS}")):
            raise GunsetError(f"{model} holds several runs; name one, such as {runs[0].parent}.")
        problem = "is not a detector" if weights.exists() else "does not exist"
        raise GunsetError(f"{weights} {problem}; name a .pt file of weights, or an {ENSEMBLE}.")
    return weights


def _detect(*task: Any) -> Iterator[Any]:
    return run_with_ultralytics("gunset.baselines.inference.detection:detect_in_child", task)


def _detect_on_cluster(weights: Path, options: Any, reference_px: int | None, shots: list[Shot]) -> Iterator[Any]:
    step = max(1, _VIEWS_OF_A_TASK // max((len(shot.conditions) for shot in shots), default=1))
    tasks = [(weights, options, reference_px, shots[at : at + step]) for at in range(0, max(1, len(shots)), step)]
    for number, messages in enumerate(map_items(_detect_all, tasks, "Detecting, tasks")):
        yield from messages[bool(number) :]  # Each starts with the model's facts.


def _detect_all(task: tuple[Any, ...]) -> list[Any]:
    return list(_detect(*task))


def _fusing_ms(members: Sequence[Predictions], classes: list[str], fusion: Fusion) -> float:
    """Return the median time to fuse one image's boxes alone, as a live detector must."""
    tables, times = [next(iter(member.boxes.values()), _table({}, classes)) for member in members], []
    for file in tables[0]["file"].unique()[:_TIMED_IMAGES]:
        own, start = [table[table["file"] == file] for table in tables], time.perf_counter()
        fuse_tables(own, classes, fusion)
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times or 0))


def _missing(shots: list[Shot], found: Mapping[str, bytes]) -> list[Shot]:
    """Return the work that is left. Equal files are run once."""
    seen, missing = set(found), []
    for shot in shots:
        if names := [name for name, key in zip(shot.conditions, _keys(shot), strict=True) if key not in seen]:
            missing.append(shot._replace(conditions=names))
            seen.update(_keys(shot))
    # Images of one shape can share a batch.
    return sorted(missing, key=lambda shot: (shot.width / shot.height, len(shot.conditions)))


def _keys(shot: Shot) -> list[str]:
    return [f"{shot.sha256}:{name}" for name in shot.conditions]


def _table(packed: dict[str, bytes], classes: list[str]) -> pd.DataFrame:
    rows = np.frombuffer(b"".join(packed.values()), np.float32).reshape(-1, 6).astype(float)
    counts = [len(boxes) // _ROW_BYTES for boxes in packed.values()]
    return box_table(pd.Index(list(packed), dtype=str).array.repeat(counts), rows, classes)
