"""DINOv2 embeddings of images and of their boxes. Only a child process computes them, since that takes PyTorch."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gunset.core.boxes import Corners
from gunset.core.cache import UserCache
from gunset.core.checksums import file_sha256
from gunset.core.devices import choose_device, has_cpu_bfloat16, torch_device
from gunset.core.errors import GunsetError
from gunset.core.images import UnreadableImage, load_region

MODEL, MODEL_VARIABLE, LENGTH = "facebook/dinov2-small", "GUNSET_EMBEDDING_MODEL", 384
_SIDE_PX = 168  # At 112 px, 50 answers divide 93% of guns-knives-yolo's boxes rightly, and at this size 98%.
_MARGIN = 1.1
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_BATCH, _LOADED_AT_ONCE = 32, 2000


class Crop(NamedTuple):
    path: str
    size: tuple[int, int]
    corners: Corners


def embed(crops: Sequence[Crop]) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield places among the crops with their vectors, first those that the user's cache has.

    The vector of an image that cannot be read is zero.
    """
    name, kept, missing = os.environ.get(MODEL_VARIABLE) or MODEL, UserCache(), []
    method, checksum = f"embeddings-1/{name}/{_SIDE_PX}", cache(_checksum)
    for start in range(0, len(crops), _LOADED_AT_ONCE):
        some = enumerate(crops[start : start + _LOADED_AT_ONCE], start)
        keys = {at: f"{checksum(crop.path)} {np.round(crop.corners, 1).tolist()}" for at, crop in some}
        known = kept.load(method, keys.values())
        missing += [(at, key) for at, key in keys.items() if key not in known]
        places = [at for at, key in keys.items() if key in known]
        yield places, np.frombuffer(b"".join(known[keys[at]] for at in places), np.float16).reshape(-1, LENGTH)
    network = _load_network(name) if missing else None
    for start in range(0, len(missing), _BATCH):
        assert network is not None
        pixels = {at: _pixels(crops[at]) for at, _ in missing[start : start + _BATCH]}
        vectors = dict.fromkeys(pixels, np.zeros(LENGTH, np.float16))
        if readable := {at: own for at, own in pixels.items() if own is not None}:
            vectors |= zip(readable, network(np.stack(list(readable.values()))), strict=True)
        # An image that was removed meanwhile must leave nothing here.
        batch = [(at, key) for at, key in missing[start : start + _BATCH] if os.path.exists(crops[at].path)]
        kept.save(method, {key: vectors[at].tobytes() for at, key in batch if at in readable})
        yield list(vectors), np.stack(list(vectors.values()))


def _checksum(path: str) -> str:
    with suppress(OSError):
        return file_sha256(path)
    return ""


def _pixels(crop: Crop) -> np.ndarray | None:
    corners = np.reshape(crop.corners, (2, 2))
    centre, half = corners.mean(axis=0), _MARGIN * np.ptp(corners, axis=0).max() / 2
    with suppress(UnreadableImage):
        return np.asarray(load_region(crop.path, crop.size, [*(centre - half), *(centre + half)], _SIDE_PX))
    return None


def _load_network(name: str) -> Callable[[np.ndarray], np.ndarray]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import torch
    from transformers import Dinov2Model

    options: dict[str, Any] = {"use_kernels": False, "use_safetensors": True}
    try:
        try:
            model = Dinov2Model.from_pretrained(name, local_files_only=True, **options)
        except OSError:
            model = Dinov2Model.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise GunsetError(
            f"This needs the model {name}, which could not be loaded. Connect to Hugging Face once, or set "
            f"{MODEL_VARIABLE} to a folder that holds {MODEL}."
        ) from error
    if model.config.hidden_size != LENGTH:
        raise GunsetError(f"{name} is another size of DINOv2; set {MODEL_VARIABLE} to a copy of {MODEL}.")
    device = torch_device(choose_device(None))
    model.eval().to(device)

    def run(pixels: np.ndarray) -> np.ndarray:
        planes = torch.from_numpy((pixels / np.float32(255) - _MEAN) / _DEVIATION).permute(0, 3, 1, 2)
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=has_cpu_bfloat16()):
            return model(planes.contiguous().to(device)).pooler_output.half().cpu().numpy()

    return run
