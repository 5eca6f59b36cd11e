"""YOLO weights as a Detector. Import it only in a child process."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ultralytics import YOLO

from gunset.baselines.devices import describe_hardware
from gunset.baselines.preparation import Preparation, centre_on, shrink_and_equalise
from gunset.baselines.settings import STRIDE_PX
from gunset.baselines.suppression import MIN_SCORE, MOST_BOXES, suppress
from gunset.baselines.yolo.environment import prepare, require_detector, use_every_thread
from gunset.baselines.yolo.runtimes import PyTorch, fastest_runtime
from gunset.core.errors import GunsetError

_PADDING_GREY = 114


class _ExpectedDistance(torch.nn.Module):
    """Ultralytics' DFL layer without its convolution, which would round box edges to half or bfloat16 precision."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.bins = bins

    def forward(self, logits: Any) -> Any:
        chances = logits.view(logits.shape[0], 4, self.bins, -1).float().softmax(2)
        return (chances * torch.arange(self.bins, device=logits.device).float().view(-1, 1)).sum(2)


class YoloDetector:
    """With `plain`, it runs the network as it is, in PyTorch and float32."""

    def __init__(self, weights: Path, device: str | None = None, plain: bool = False, rough: bool = False) -> None:
        device = prepare(device).partition(",")[0]
        try:
            model = YOLO(weights)
            network, self._preparation = model.model, Preparation(**model.ckpt.get("preparation", {}))
            self.classes = [str(network.names[index]) for index in range(len(network.names))]
            self.size_px = int(np.max(network.args["imgsz"]))
        except Exception as error:  # Unpickling a file that is something else can raise anything.
            raise GunsetError(f"{weights} cannot be loaded as YOLO weights; name a .pt file of a detector.") from error
        require_detector(network, weights.name)
        self.parameters = sum(tensor.numel() for tensor in network.parameters())
        network.end2end = False  # As in Ultralytics, the head that needs NMS is used wherever there is one.
        network = network.fuse(verbose=False).eval()
        head, threads = network.model[-1], use_every_thread()
        head.dynamic = True
        if head.reg_max > 1 and not plain:
            head.dfl = _ExpectedDistance(head.reg_max)
        self._needs_nms = not network.end2end
        self._stride = max(STRIDE_PX, int(network.stride.max()))
        self._runtime = (
            PyTorch(network, device, half=False)
            if plain
            else fastest_runtime(network, self._padded(self.size_px), device, threads, rough)
        )
        self.batch = max(1, self._runtime.batch_pixels // self.size_px**2)
        self.runs_on = f"{self._runtime.name} on {describe_hardware(device)}"

    def detect(self, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
        smalls = [shrink_and_equalise(picture, self.size_px, self._preparation) for picture in pictures]
        square, by_shape = self._preparation.letterbox, defaultdict(list)
        for index, small in enumerate(smalls):
            by_shape[tuple(self._padded(self.size_px if square else side) for side in small.shape[:2])].append(index)
        found = {}
        for shape, alike in by_shape.items():
            for start in range(0, len(alike), self.batch):
                indices = alike[start : start + self.batch]
                batch = np.full((len(indices), *shape, 3), 0 if square else _PADDING_GREY, np.uint8)
                margins = [centre_on(canvas, smalls[index]) for canvas, index in zip(batch, indices, strict=True)]
                for index, margin, output in zip(indices, margins, self._runtime(batch), strict=True):
                    rows, full = self._boxes(output), np.array(pictures[index].shape[1::-1] * 2)
                    rows[:, :4] = ((rows[:, :4] - margin * 2) * full / (smalls[index].shape[1::-1] * 2)).clip(0, full)
                    found[index] = rows
        return [found[index] for index in range(len(pictures))]

    def _padded(self, side_px: int) -> int:
        return -(-side_px // self._stride) * self._stride

    def _boxes(self, output: np.ndarray) -> np.ndarray:
        if not self._needs_nms:
            return output[output[:, 4] > MIN_SCORE][:MOST_BOXES]
        # Rows are centre x, centre y, width, height and a score for each class; columns are places in the picture.
        labels, places = np.nonzero(output[4:] > MIN_SCORE)
        centres, halves = output[:2, places], output[2:4, places] / 2
        return suppress(np.vstack([centres - halves, centres + halves, output[4 + labels, places], labels]).T)
