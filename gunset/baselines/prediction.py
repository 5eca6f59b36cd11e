"""Running a detector over a dataset, under any conditions."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import platformdirs

from gunset.baselines.distortions import reference_size
from gunset.baselines.views import Shot, shots_of
from gunset.baselines.yolo_environment import run_with_ultralytics
from gunset.core.cache import Cache
from gunset.core.checksums import digest, file_sha256
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.progress import progress

_METHOD = "predictions-1"
_SAVE_EVERY, _ROW_BYTES = 1000, 24


class Predictions(NamedTuple):
    """For each condition, boxes with the columns `file`, `label`, the corners and `score`."""

    classes: list[str]
    reference_px: int | None
    boxes: dict[str, pd.DataFrame]
    facts: dict[str, Any]  # A model's `size_px`, `parameters`, `runtime` and `latency_ms`.


def predict(
    weights: Path,
    dataset: Dataset,
    conditions: Sequence[str] | Mapping[str, Sequence[str]] = ("clean",),
    *,
    reference_px: int | None = None,
    device: str | None = None,
    plain: bool = False,
    rough: bool = False,
    cache: Cache | None = None,
) -> Predictions:
    """Return what the weights find, running them only on the pictures and conditions that the cache lacks.

    `conditions` can differ by file. `plain` runs the network in PyTorch and float32, in place of the fastest runtime.
    `rough` lets that runtime use bfloat16.
    """
    require_weights(weights)
    files = dataset.images["file"]
    wanted = conditions if isinstance(conditions, Mapping) else dict.fromkeys(files, conditions)
    shots = [shot._replace(conditions=wanted[file]) for shot, file in zip(shots_of(dataset, ()), files, strict=True)]
    options = {"device": device, "plain": plain, "rough": rough}
    model = f"{_METHOD}:{digest(file_sha256(weights), options)}"
    known = cache.load(model, ["facts"]) if cache else {}
    facts, found = json.loads(known.get("facts", "{}")), {}

    def method() -> str:
        return f"{model}:{reference_size([facts['size_px']], reference_px)}"

    if cache and facts:
        found = cache.load(method(), [key for shot in shots for key in _keys(shot)])
    missing = _missing(shots, found)
    if missing or not facts:
        task = weights.resolve(), options, reference_px, missing
        log = platformdirs.user_cache_path("gunset") / "predict.log"
        with progress("Detecting", sum(len(shot.conditions) for shot in missing)) as advance:
            messages = run_with_ultralytics("gunset.baselines.detection:detect_in_child", task, log)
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


def require_weights(weights: Path) -> None:
    if not weights.is_file() or weights.suffix != ".pt":
        problem = "is not a .pt file" if weights.exists() else "does not exist"
        raise GunsetError(f"{weights} {problem}; name a .pt file of YOLO weights.")


def _missing(shots: list[Shot], found: Mapping[str, bytes]) -> list[Shot]:
    """Return the work that is left. Equal files are run once."""
    seen, missing = set(found), []
    for shot in shots:
        if names := [name for name, key in zip(shot.conditions, _keys(shot), strict=True) if key not in seen]:
            missing.append(shot._replace(conditions=names))
            seen.update(_keys(shot))
    return missing


def _keys(shot: Shot) -> list[str]:
    return [f"{shot.sha256}:{name}" for name in shot.conditions]


def _table(packed: dict[str, bytes], classes: list[str]) -> pd.DataFrame:
    rows = np.frombuffer(b"".join(packed.values()), np.float32).reshape(-1, 6).astype(float)
    table = pd.DataFrame(rows[:, :5], columns=[*CORNERS, "score"])
    counts = [len(boxes) // _ROW_BYTES for boxes in packed.values()]
    table.insert(0, "file", np.repeat(np.array(list(packed), dtype=object), counts))
    table.insert(1, "label", np.array(classes, dtype=object)[rows[:, 5].astype(int)])
    return table
