"""Loading and downloading YOLO weights, without running any code in them. Import it only in a child process."""

import contextlib
from pathlib import Path
from typing import Any

import platformdirs
import torch
from ultralytics import YOLO
from ultralytics.utils import downloads

from gunset.core.errors import GunsetError

_PLAIN_TYPES = {kind.__name__: kind for kind in (set, dict, list, tuple, slice)}
_download_asset = downloads.attempt_download_asset


def _as_named(file: str | Path, *arguments: Any, **options: Any) -> str:
    """Ultralytics would take the apostrophes out of a path, and seek yolov5s.pt as yolov5su.pt."""
    return str(file) if Path(file).is_file() else _download_asset(file, *arguments, **options)


def _type_for_dill(name: str) -> type:
    """Older Ultralytics saved with dill, whose own version of this returns any type, those that run code too."""
    return _PLAIN_TYPES[name]


# Done on import, since the process of each of several GPUs runs none of our other set-up.
downloads.attempt_download_asset = _as_named
torch.serialization.add_safe_globals([(_type_for_dill, "dill._dill._load_type")])


def load_model(weights: Path) -> Any:
    try:
        return YOLO(weights)
    except Exception as error:  # Unpickling a file that is something else can raise anything.
        raise GunsetError(f"{weights} cannot be loaded as YOLO weights; {_remedy(weights)}.") from error


def _remedy(weights: Path) -> str:
    with contextlib.suppress(Exception):
        foreign = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(weights))
        if any(name.startswith("models.") for name in foreign):
            return "they are from the separate YOLOv5 or YOLOv7 repository, so score its output with --predictions"
        if foreign:
            return (
                f"loading them would run {foreign[0]}, which is not known to be safe. "
                "If you trust the file, load it with Ultralytics and save its model again without that"
            )
    return "name a .pt file of a detector"


def download_pretrained(name: str) -> Path:
    """Return a published model's file in the user's cache folder."""
    folder = platformdirs.user_cache_path("gunset", ensure_exists=True)
    # Ultralytics finds the published name of a YOLOv3 or YOLOv5 only in a path with no letter u.
    with contextlib.chdir(folder):
        return Path(_download_asset(f"{name}.pt")).resolve(strict=True)
