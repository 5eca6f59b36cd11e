"""Ultralytics' validation between epochs, without its loss and in whole batches. Import it only in a child process."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from ultralytics.models.yolo.detect import DetectionValidator
from ultralytics.utils.ops import xywh2xyxy

from gunset.baselines.yolo.detector import best_boxes, overlaps
from gunset.baselines.yolo.loader import pad_targets


class ValLoader:
    """Yields the images, padded targets and box counts of Ultralytics' batches, which it keeps if they fit."""

    def __init__(self, dataset: Any, device: Any, room_bytes: int) -> None:
        self.dataset, self._device = dataset, device
        self._fits = 3 * dataset.batch_shapes[dataset.batch].prod(axis=1).sum() <= room_bytes
        self._kept: list[tuple[Any, Any, list[int]]] = []

    def __len__(self) -> int:
        return math.ceil(len(self.dataset) / self.dataset.batch_size)

    def __iter__(self) -> Iterator[tuple[Any, Any, list[int]]]:
        yield from self._kept
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for number in range(len(self._kept), len(self)):
                items = list(pool.map(self.dataset.__getitem__, np.flatnonzero(self.dataset.batch == number)))
                images = torch.stack([item["img"] for item in items]).to(self._device)
                size = np.tile(images.shape[:1:-1], 2)
                boxes = [np.hstack([item["cls"].numpy(), xywh2xyxy(item["bboxes"].numpy()) * size]) for item in items]
                batch = images, torch.from_numpy(pad_targets(boxes)), [len(own) for own in boxes]
                self._kept += [batch] if self._fits else []
                yield batch


class QuickValidator(DetectionValidator):
    @torch.no_grad()
    def __call__(self, trainer: Any) -> dict[str, float]:
        network = trainer.ema.ema
        network.end2end = False
        self.metrics.names = trainer.data["names"]
        for images, targets, box_counts in self.dataloader:
            with torch.autocast(images.device.type, torch.float16, trainer.amp):
                output = network(images.contiguous(memory_format=torch.channels_last) / 255)[0]
            rows, counts = best_boxes(output.float(), self.args.max_det)
            ious = overlaps(targets[..., 1:].to(rows.device), rows)
            for own, count, iou, truth, true_count in zip(
                rows.cpu(), counts.tolist(), ious.cpu(), targets, box_counts, strict=True
            ):
                self._count(own[:count], truth[:true_count, 0], iou[:true_count, :count])
        self.metrics.process()
        self.metrics.clear_stats()
        return {name: round(value, 5) for name, value in self.metrics.results_dict.items()}

    def _count(self, rows: Any, classes: Any, iou: Any) -> None:
        right, found, true = self.match_predictions(rows[:, 5], classes, iou).numpy(), rows.numpy(), classes.numpy()
        own = {"tp": right, "conf": found[:, 4], "pred_cls": found[:, 5], "target_cls": true}
        for name, values in (own | {"target_img": np.unique(true)}).items():
            self.metrics.stats[name].append(values)
