"""Augmented batches from images that wait on the device. Import it only in a child process."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from ultralytics.utils.ops import xywh2xyxy

from gunset.baselines.yolo.augmentation import Mosaics, draw_mosaics, lay_tiles, move_boxes, warp
from gunset.core.devices import to_device

# A mosaic's tiles come from one block, so no more has to be on the device. Ultralytics' own buffer is as large.
_BLOCK_IMAGES = 128
_LEAST_ROWS = 16


class MosaicLoader:
    """Stands in for Ultralytics' loader. It yields `img`, as `warp` gives it, and `targets`.

    `targets` has rows of `class, x1, y1, x2, y2` for each image, with zeros up to a power of two. Images that fit in
    `room_bytes` are decoded once, and others in each epoch. The batches are the same either way.
    """

    num_workers, drop_last = 0, False

    def __init__(self, dataset: Any, recipe: Any, batch_size: int, device: Any, room_bytes: int) -> None:
        self.dataset, self.batch_size = dataset, min(batch_size, len(dataset))
        self.epoch, self.warp = 0, warp
        # The last batch is filled up, as a step has one shape.
        self.sampler = range(math.ceil(len(dataset) / self.batch_size) * self.batch_size)
        self._recipe, self._device, self._mosaic = recipe, device, recipe.mosaic
        self._block_batches = math.ceil(_BLOCK_IMAGES / self.batch_size)
        self.keeps_images = len(dataset) * recipe.imgsz**2 * 4 <= room_bytes
        slots = len(dataset) if self.keeps_images else self._block_batches * self.batch_size
        self._pixels = torch.empty((slots, recipe.imgsz, recipe.imgsz), dtype=torch.int32, device=device)
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None
        if self._stream:  # The memory that it was given may have had work queued on it.
            self._stream.wait_stream(torch.cuda.current_stream())
        self._sizes, self._is_kept = np.zeros((len(dataset), 2), int), np.zeros(len(dataset), bool)
        self._boxes = [np.hstack([label["cls"], xywh2xyxy(label["bboxes"])]) for label in dataset.labels]

    def __len__(self) -> int:
        return len(self.sampler) // self.batch_size

    def __iter__(self) -> Iterator[dict[str, Any]]:
        batches = self._epoch()
        if self._stream is None:
            yield from batches
            return
        # On a stream of its own, a batch is drawn while the last is being learnt from.
        for _ in range(len(self)):
            with torch.cuda.stream(self._stream):
                batch = next(batches)
            torch.cuda.current_stream().wait_stream(self._stream)
            for tensor in batch.values():
                tensor.record_stream(torch.cuda.current_stream())
            yield batch

    def reset(self) -> None:
        """The trainer calls this for the last epochs, which have no mosaics."""
        self._mosaic = 0

    def close(self) -> None:
        self._pixels = None

    def _epoch(self) -> Iterator[dict[str, Any]]:
        # Each epoch has its own seed, so a resumed run meets the batches that an unbroken one would.
        rng = np.random.default_rng([self._recipe.seed, self.epoch])
        order = np.resize(rng.permutation(len(self.dataset)), (len(self), self.batch_size))
        blocks = [block.ravel() for block in np.array_split(order, math.ceil(len(self) / self._block_batches))]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            send = self._decode(blocks[0], pool)
            for block, following in zip(blocks, [*blocks[1:], None], strict=True):
                slots = send()
                if following is not None:
                    send = self._decode(following, pool)
                yield from self._batches(block, slots, rng)

    def _decode(self, block: np.ndarray, pool: ThreadPoolExecutor) -> Callable[[], np.ndarray]:
        """Start on a block's images. What is returned puts them on the device, and gives their slots there."""
        slots, missing = block if self.keeps_images else np.arange(len(block)), ~self._is_kept[block]
        shape = (missing.sum(), *self._pixels.shape[1:])
        staged = torch.empty(shape, dtype=torch.int32, pin_memory=self._device.type == "cuda")
        decoding = pool.map(self._decode_into, block[missing], staged.numpy())
        return partial(self._send, block, slots, missing, staged, decoding)

    def _decode_into(self, index: int, square: np.ndarray) -> None:
        image, _, (height, width) = self.dataset.load_image(index)
        square[:height, :width] = cv2.cvtColor(image, cv2.COLOR_BGR2RGBA).view(np.int32)[..., 0]
        self._sizes[index] = width, height

    def _send(
        self, block: np.ndarray, slots: np.ndarray, missing: np.ndarray, staged: Any, decoding: Any
    ) -> np.ndarray:
        if list(decoding):
            self._pixels[to_device(slots[missing], self._device)] = staged.to(self._device, non_blocking=True)
            self._is_kept[block] = self.keeps_images
        return slots

    def _batches(self, block: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
        sizes = self._sizes[block]
        mosaics = draw_mosaics(sizes, self._recipe, self._mosaic, rng)
        in_pixels = [self._boxes[index] * (1, *size, *size) for index, size in zip(block, sizes, strict=True)]
        boxes = move_boxes(mosaics, in_pixels, self._recipe.imgsz)
        there = [to_device(column, self._device) for column in mosaics._replace(tiles=slots[mosaics.tiles])]
        for start in range(0, len(block), self.batch_size):
            batch = slice(start, start + self.batch_size)
            own = Mosaics(*(column[batch] for column in there))
            images = self.warp(lay_tiles(self._pixels, own), own.warps, own.colours)
            yield {"img": images, "targets": to_device(pad_targets(boxes[batch]), self._device)}


def pad_targets(boxes: list[np.ndarray]) -> np.ndarray:
    rows = 2 ** math.ceil(math.log2(max(_LEAST_ROWS, *map(len, boxes))))
    targets = np.zeros((len(boxes), rows, 5), np.float32)
    for target, own in zip(targets, boxes, strict=True):
        target[: len(own)] = own
    return targets
