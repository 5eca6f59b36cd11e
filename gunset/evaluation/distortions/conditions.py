"""The conditions under which a detector is scored: the paper's 17, and what cameras do."""

import zlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import cv2
import numpy as np

from gunset.core.errors import GunsetError, suggest
from gunset.evaluation.distortions import definitions
from gunset.evaluation.distortions.definitions import ArrayCanvas, Canvas

Step = partial[None]

PAPER_SIZE_PX = 416
_REFERENCE_LIMITS_PX = 32, 8192
_ENLARGEMENTS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
}


def _levels(family: str, function: Callable[..., None], *levels: float) -> dict[str, list[Step]]:
    return {f"{family}-{level}": [partial(function, level)] for level in levels}


# A name is `family-level`, and a family's levels go from mild to harsh.
_PAPER: dict[str, list[Step]] = {
    **_levels("salt-and-pepper", definitions.salt_and_pepper, 0.01, 0.02, 0.05),
    **{f"cutout-{n}x{30 // n}": [partial(definitions.cutout, n, 0.3 / n)] for n in (1, 2, 3)},
    **_levels("blur", definitions.blur, 3, 9, 13),
    **_levels("gamma", definitions.gamma, 1.5, 3, 5),
    **{f"shrink-{name}": [partial(definitions.shrink, method)] for name, method in _ENLARGEMENTS.items()},
}
_CAMERA = {
    **_levels("motion-blur", definitions.motion_blur, 5, 11, 21),
    **_levels("defocus", definitions.defocus, 2, 4, 7),
    **_levels("jpeg", definitions.jpeg, 50, 20, 8),
    **_levels("low-light", definitions.low_light, 0.1, 0.03, 0.01),
    **_levels("fog", definitions.fog, 0.3, 0.5, 0.7),
}
_COMBINED = {  # In the order of scene, lens, sensor and encoder.
    "cctv": ("defocus-2", "shrink-bilinear", "jpeg-20"),
    "mist": ("fog-0.5", "defocus-2", "jpeg-50"),
    "night": ("gamma-1.5", "motion-blur-11", "low-light-0.03", "jpeg-50"),
}
_CAMERA |= {
    f"combined-{name}": [step for part in parts for step in (_PAPER | _CAMERA)[part]]
    for name, parts in _COMBINED.items()
}
_STEPS: dict[str, list[Step]] = {"clean": [], **_PAPER, **_CAMERA}
SUITES = {"paper": ("clean", *_PAPER), "camera": ("clean", *_CAMERA), "all": tuple(_STEPS), "none": ("clean",)}


def choose_conditions(suite: str | None, names: Iterable[str] | str = ()) -> list[str]:
    """Return a suite's conditions and the named ones, each once, in their usual order."""
    if suite is not None and suite not in SUITES:
        raise GunsetError(f"'{suite}' is not a suite; {suggest(suite, SUITES)}")
    wanted = [
        part.strip().lower() for name in ([names] if isinstance(names, str) else names) for part in name.split(",")
    ]
    for name in wanted:
        if name not in _STEPS:
            raise GunsetError(f"'{name}' is not a condition; {suggest(name, _STEPS)}")
    return [name for name in _STEPS if name in wanted or (suite and name in SUITES[suite])]


def reference_size(model_sizes_px: Iterable[int], asked_px: int | None = None) -> int:
    """Return the longer side at which distortions are applied: the paper's, unless a model looks closer."""
    if asked_px is None:
        return max([PAPER_SIZE_PX, *model_sizes_px])
    least, most = _REFERENCE_LIMITS_PX
    if not least <= asked_px <= most:
        raise GunsetError(f"The reference size cannot be {asked_px} px; choose one from {least} to {most}.")
    return asked_px


def size_with_longer_side(width: int, height: int, side_px: int) -> tuple[int, int]:
    scale = side_px / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def interpolation_for(old: tuple[int, int], new: tuple[int, int]) -> int:
    # Below half size, bilinear sampling would skip pixels.
    return cv2.INTER_AREA if max(new) < max(old) / 2 else cv2.INTER_LINEAR


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    old = image.shape[1], image.shape[0]
    return image if size == old else cv2.resize(image, size, interpolation=interpolation_for(old, size))


def distort(image: np.ndarray, condition: str, sha256: str) -> np.ndarray:
    """Return the image under a condition."""
    return apply_condition(ArrayCanvas(image, seed_of(sha256, condition)), condition)


def seed_of(sha256: str, condition: str) -> list[int]:
    """An image's checksum is its seed, so every model meets the same noise on every device."""
    return [int(sha256[:16], 16), zlib.crc32(condition.encode())]


def apply_condition(canvas: Canvas, condition: str) -> Any:
    for step in _STEPS[condition]:
        step(canvas)
    return canvas.pixels


def needs_host(condition: str) -> bool:
    """The steps before such a one stay on the host too, since JPEG would magnify a device's rounding."""
    return any(step.func in definitions.HOST_ONLY for step in _STEPS[condition])
