"""YOLO weights as a Detector. Import it only in a child process."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torchvision  # noqa: F401  Ultralytics uses its faster NMS only if it is already imported.
from ultralytics import YOLO
from ultralytics.utils.nms import non_max_suppression

from gunset.baselines.distortions import resize_longer_side
from gunset.baselines.yolo_environment import prepare, use_every_thread
from gunset.core.errors import GunsetError

_MIN_SCORE, _NMS_IOU, _MOST_BOXES = 0.001, 0.7, 100  # COCO scores a picture's best hundred.
_PADDING_GREY, _STRIDE_PX = 114, 32


class YoloDetector:
    def __init__(self, weights: Path) -> None:
        device = prepare(None)
        try:
            network = YOLO(weights).model
            self.classes = [str(network.names[index]) for index in range(len(network.names))]
            self.size_px = int(np.max(network.args["imgsz"]))
        except Exception as error:  # Unpickling a file that is something else can raise anything.
            raise GunsetError(f"{weights} cannot be loaded as YOLO weights; name a .pt file of a detector.") from error
        use_every_thread()
        self._device = torch.device(f"cuda:{device}" if device.isdecimal() else device)
        self._dtype = torch.float16 if self._device.type == "cuda" else torch.float32
        self._network = (
            network.fuse(verbose=False).eval().to(self._device, self._dtype, memory_format=torch.channels_last)
        )
        self._stride = max(_STRIDE_PX, int(network.stride.max()))

    def detect(self, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
        resized = [resize_longer_side(picture, self.size_px) for picture in pictures]
        by_shape = defaultdict(list)
        for index, picture in enumerate(resized):
            by_shape[tuple(-(-side // self._stride) * self._stride for side in picture.shape[:2])].append(index)
        found = {}
        for (height, width), indices in by_shape.items():
            batch = np.full((len(indices), height, width, 3), _PADDING_GREY, np.uint8)
            margins = [((height - resized[i].shape[0]) // 2, (width - resized[i].shape[1]) // 2) for i in indices]
            for canvas, index, (top, left) in zip(batch, indices, margins, strict=True):
                canvas[top : top + resized[index].shape[0], left : left + resized[index].shape[1]] = resized[index]
            for index, (top, left), rows in zip(indices, margins, self._run(batch), strict=True):
                full, small = (np.tile(picture[index].shape[1::-1], 2) for picture in (pictures, resized))
                rows[:, :4] = ((rows[:, :4] - [left, top, left, top]) * full / small).clip(0, full)
                found[index] = rows
        return [found[index] for index in range(len(pictures))]

    @torch.inference_mode()
    def _run(self, batch: np.ndarray) -> list[np.ndarray]:
        pixels = torch.from_numpy(batch).to(self._device).permute(0, 3, 1, 2).to(self._dtype) / 255
        output = self._network(pixels)[0].float().cpu()
        end2end = bool(getattr(self._network, "end2end", False))
        # One picture at a time, since NMS gives up on the rest of a batch when it runs late.
        return [
            non_max_suppression(
                one[None], _MIN_SCORE, _NMS_IOU, multi_label=True, max_det=_MOST_BOXES, end2end=end2end
            )[0][:, :6]
            .numpy()
            .copy()
            for one in output
        ]
