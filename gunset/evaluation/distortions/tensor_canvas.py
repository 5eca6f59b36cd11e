"""Distorting a batch of images on any device. Import it only in a child process."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator

from gunset.core.devices import to_device, wants_fast_gpu
from gunset.evaluation.distortions.conditions import (
    SUITES,
    apply_condition,
    distort,
    interpolation_for,
    needs_host,
    seed_of,
)
from gunset.evaluation.distortions.definitions import Canvas

_SHARE_DISTORTED = 0.5  # Of the images that are trained on. The rest keep the model good on clean ones.


class TensorCanvas(Canvas):
    """Images of one size, laid out as image, row, column, channel."""

    def __init__(self, pixels: Any, seeds: Sequence[Sequence[int]] = ()) -> None:
        self.pixels, self._seeds, self._device = pixels, seeds, pixels.device

    @cached_property
    def _rngs(self) -> list[Generator]:
        return [np.random.default_rng(seed) for seed in self._seeds]

    def draw(self, sample: Callable[[Generator], np.ndarray]) -> np.ndarray:
        return np.stack([sample(rng) for rng in self._rngs])

    def paint(self, places: np.ndarray, grey: int) -> None:
        channels = to_device(places, self._device)[..., None].expand(-1, -1, 3)
        self.pixels = self.pixels.flatten(1, 2).scatter(1, channels, grey).view(self.pixels.shape)

    def black_out(self, starts: np.ndarray, ends: np.ndarray) -> None:
        rows, columns = (
            to_device((starts[..., axis, None] <= places) & (places < ends[..., axis, None]), self._device)
            for axis, places in enumerate(map(np.arange, (self.height, self.width)))
        )
        self.pixels = self.pixels.masked_fill((rows[..., None] & columns[:, :, None]).any(1)[..., None], 0)

    def look_up(self, table: np.ndarray) -> None:
        self.pixels = to_device(table, self._device)[self.pixels.int()]

    def resize(self, width: int, height: int, interpolation: int) -> None:
        sides = (self.height, height), (self.width, width)
        self._mix(*(_resizing(old, new, interpolation, self._device) for old, new in sides))

    def blur(self, kernel_px: int) -> None:
        self._mix(*(_blurring(side, kernel_px, self._device) for side in (self.height, self.width)))

    def filter(self, kernel: np.ndarray) -> None:
        count, side = len(self.pixels), kernel.shape[-1]
        rows, columns = (to_device(_mirrored(own, side // 2), self._device) for own in (self.height, self.width))
        planes = self.pixels.permute(0, 3, 1, 2)[:, :, rows[:, None], columns].float().flatten(0, 1)
        kernels = to_device(kernel, self._device).expand(count, side, side).repeat_interleave(3, 0)[:, None]
        self._keep(torch.nn.functional.conv2d(planes.contiguous(), kernels, groups=3 * count).unflatten(0, (count, 3)))

    def _mix(self, rows: Any, columns: Any) -> None:
        self._keep(rows @ (self.pixels.permute(0, 3, 1, 2).contiguous().float() @ columns.T))

    def _keep(self, planes: Any) -> None:
        rounded = planes.add_(0.5).clamp_(0, 255).permute(0, 2, 3, 1)
        self.pixels = rounded.to(torch.uint8, memory_format=torch.contiguous_format)


# What OpenCV makes of an identity matrix is the matrix of its own weights, borders and all.
@lru_cache(maxsize=64)
def _resizing(old: int, new: int, interpolation: int, device: Any) -> Any:
    return to_device(cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=interpolation), device)


@lru_cache(maxsize=32)
def _blurring(side: int, kernel_px: int, device: Any) -> Any:
    # On bytes, its weights are coarser than on floats.
    weights = cv2.GaussianBlur(255 * np.eye(side, dtype=np.uint8), (1, kernel_px), sigmaX=0)
    return to_device(weights / weights.sum(axis=1, keepdims=True), device)


def _mirrored(side: int, reach: int) -> np.ndarray:
    return np.pad(np.arange(side), reach, "reflect")


def resize_batch(pixels: Any, size: tuple[int, int]) -> Any:
    """As `conditions.resize`."""
    canvas = TensorCanvas(pixels)
    if size != (canvas.width, canvas.height):
        canvas.resize(*size, interpolation_for((canvas.width, canvas.height), size))
    return canvas.pixels


def distort_batch(pixels: Any, condition: str, checksums: Sequence[str]) -> Any:
    """As `conditions.distort`, for a condition that does not need the host."""
    return apply_condition(TensorCanvas(pixels, [seed_of(sha256, condition) for sha256 in checksums]), condition)


def distort_at_random(pixels: Any, suite: str, reference_px: int, rng: Generator) -> Any:
    """Return square images with half of them, on average, each under a condition of the suite at the reference size."""
    chosen = np.flatnonzero(rng.random(len(pixels)) < _SHARE_DISTORTED)
    if not len(chosen):
        return pixels
    conditions, seeds = rng.choice(SUITES[suite][1:], len(chosen)).tolist(), [rng.bytes(8).hex() for _ in chosen]
    places = to_device(chosen, pixels.device)
    images = resize_batch(pixels[places], (reference_px,) * 2)
    stays = pixels.is_cuda and wants_fast_gpu()
    on_host = [at for at, name in enumerate(conditions) if needs_host(name) or not stays]
    if on_host:
        arrays = images.cpu().numpy()
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            distorted = np.stack(list(pool.map(lambda at: distort(arrays[at], conditions[at], seeds[at]), on_host)))
        images[on_host] = to_device(distorted, pixels.device)
    for at in set(range(len(chosen))) - set(on_host):
        images[at] = distort_batch(images[at, None], conditions[at], [seeds[at]])[0]
    return pixels.index_copy(0, places, resize_batch(images, pixels.shape[1:3]))
