"""YOLO weights as a Detector. Import it only in a child process."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gunset.baselines.settings import STRIDE_PX
from gunset.baselines.yolo.environment import prepare, require_detector, use_every_thread
from gunset.baselines.yolo.preparation import PADDING_GREY, Preparation, centre_on, shrink_and_equalise
from gunset.baselines.yolo.runtimes import PyTorch, fastest_runtime
from gunset.baselines.yolo.weights import load_model
from gunset.core.devices import describe_hardware, to_device, torch_device, wants_fast_gpu
from gunset.evaluation.nms import MIN_SCORE, MOST_BOXES, MOST_CANDIDATES, NMS_IOU, suppress

_MOST_PAIRS = 2**24  # Of boxes whose overlap is worked out at once.

_MOST_BATCH_PIXELS, _GPU_BYTES_A_PIXEL = 128 * 640**2, 800  # Twice what the largest YOLO takes in float16.


def best_boxes(output: Any, most: int, needs_nms: bool = True) -> tuple[Any, Any]:
    """Return each image's rows of `x1, y1, x2, y2, score, class`, best first, and how many of them are boxes.

    They are those that `nms.suppress` keeps.
    """
    if not needs_nms:
        return output[:, :most], (output[:, :most, 4] > MIN_SCORE).sum(1)
    scores, places = output[:, 4:].flatten(1), output.shape[2]
    counts = (scores > MIN_SCORE).sum(1).clamp(max=MOST_CANDIDATES)
    scores, order = scores.topk(max(1, int(counts.max())))
    centres, sides = output[:, :4].take_along_dim(order[:, None] % places, 2).transpose(1, 2).split(2, 2)
    rows = torch.cat([centres - sides / 2, centres + sides / 2, torch.stack([scores, order // places], 2)], 2)
    kept, unsettled, width = scores > MIN_SCORE, torch.arange(len(rows), device=rows.device), 128
    # No box is dropped for a worse one, so most images are settled by their best few.
    while len(unsettled):
        for some in unsettled.split(max(1, _MOST_PAIRS // min(width, rows.shape[1]) ** 2)):
            kept[some, :width] = _survivors(rows[some, :width])
        unsettled, width = ((counts > width) & (kept[:, :width].sum(1) < most)).nonzero()[:, 0], 3 * width
    first = (~kept).to(torch.uint8).argsort(dim=1, stable=True)[:, :most]
    return rows.take_along_dim(first[..., None], 1), kept.sum(1).clamp(max=most)


def overlaps(first: Any, second: Any) -> Any:
    """Return, image by image, the IoU of each box of `first` with each of `second`."""
    one, other = first[:, :, None], second[:, None]
    shared = (one[..., 2:4].minimum(other[..., 2:4]) - one[..., :2].maximum(other[..., :2])).clamp(min=0)
    shared = shared[..., 0] * shared[..., 1]
    own, others = ((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]) for boxes in (one, other))
    return shared / (own + others - shared + 1e-7)


def _survivors(rows: Any) -> Any:
    """Cluster-NMS (Zheng et al., arXiv 2005.03572), which ends at the same boxes as taking them one by one."""
    repeats = ((overlaps(rows, rows) > NMS_IOU) & (rows[:, :, None, 5] == rows[:, None, :, 5])).tril(-1)
    kept = real = rows[..., 4] > MIN_SCORE
    while True:
        for _ in range(4):  # Each look at the result waits for the device.
            before, kept = kept, real > (repeats & kept[:, None]).any(2)
        if torch.equal(before, kept):
            return kept


class _ExpectedDistance(torch.nn.Module):
    """Ultralytics' DFL layer without its convolution, which would round box edges to half or bfloat16 precision."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.bins = bins

    def forward(self, logits: Any) -> Any:
        chances = logits.view(logits.shape[0], 4, self.bins, -1).float().softmax(2)
        return (chances * torch.arange(self.bins, device=logits.device).float().view(-1, 1)).sum(2)


def _pixels_that_fit(device: Any) -> int:
    free_bytes = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 2**30
    return min(_MOST_BATCH_PIXELS, free_bytes // _GPU_BYTES_A_PIXEL)


class YoloDetector:
    """With `plain`, it runs the network as it is, in PyTorch and float32."""

    def __init__(
        self, weights: Path, device: str | None = None, plain: bool = False, allow_bfloat16: bool = False
    ) -> None:
        device = prepare(device).partition(",")[0]
        model = load_model(weights)
        network, self._preparation = model.model, Preparation(**model.ckpt.get("preparation", {}))
        require_detector(network, weights.name)
        self.classes = [str(network.names[index]) for index in range(len(network.names))]
        self.size_px = int(np.max(network.args["imgsz"]))
        self.trained_under: list[str] = model.ckpt.get("trained_under", [])
        self.parameters = sum(tensor.numel() for tensor in network.parameters())
        network.end2end = False  # As in Ultralytics, the head that needs NMS is used wherever there is one.
        network = network.fuse(verbose=False).eval()
        head, threads = network.model[-1], use_every_thread()
        head.shape = None  # Its anchors are made anew.
        if head.reg_max > 1 and not plain:
            head.dfl = _ExpectedDistance(head.reg_max)
        self._padding = 0 if self._preparation.letterbox else PADDING_GREY
        self._needs_nms = not network.end2end
        self._stride = max(STRIDE_PX, int(network.stride.max()))
        self._runtime = (
            PyTorch(network, device, half=False)
            if plain
            else fastest_runtime(network, self._padded(self.size_px), device, threads, allow_bfloat16)
        )
        self.batch = max(1, self._runtime.batch_pixels // self.size_px**2)
        self.device, self.batch_pixels = torch_device(device), _pixels_that_fit(torch_device(device))
        # Equalising is OpenCV's.
        self.distorts_on_device = (
            wants_fast_gpu() and device.isdecimal() and not plain and not self._preparation.equalise
        )
        self.runs_on = f"{self._runtime.name} on {describe_hardware(device)}"

    def detect(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        smalls = [shrink_and_equalise(image, self.size_px, self._preparation) for image in images]
        by_shape = defaultdict(list)
        for index, small in enumerate(smalls):
            by_shape[self.input_shape(*small.shape[:2])].append(index)
        found = {}
        for shape, alike in by_shape.items():
            for start in range(0, len(alike), self.batch):
                indices = alike[start : start + self.batch]
                batch = np.full((len(indices), *shape, 3), self._padding, np.uint8)
                margins = [centre_on(canvas, smalls[index]) for canvas, index in zip(batch, indices, strict=True)]
                for index, margin, output in zip(indices, margins, self._runtime(batch), strict=True):
                    rows, full = self._boxes(output), np.array(images[index].shape[1::-1] * 2)
                    rows[:, :4] = ((rows[:, :4] - margin * 2) * full / (smalls[index].shape[1::-1] * 2)).clip(0, full)
                    found[index] = rows
        return [found[index] for index in range(len(images))]

    @torch.inference_mode()
    def detect_batches(self, batches: Iterable[Any], sizes: list[tuple[int, int]]) -> list[np.ndarray]:
        """As `detect`, for batches on the device at the model's size. Boxes are scaled to each image's own size."""
        assert isinstance(self._runtime, PyTorch)
        by_shape, found, first = defaultdict(list), {}, 0
        for batch in batches:
            height, width = batch.shape[1:3]
            shape = self.input_shape(height, width)
            top, left = (shape[0] - height) // 2, (shape[1] - width) // 2
            margins = 0, 0, left, shape[1] - width - left, top, shape[0] - height - top
            places = [(index, left, top, width, height, *sizes[index]) for index in range(first, first + len(batch))]
            by_shape[shape].append((torch.nn.functional.pad(batch, margins, value=self._padding), places))
            first += len(batch)
        for shape, parts in by_shape.items():
            inputs = torch.cat([padded for padded, _ in parts]).split(max(1, self.batch_pixels // math.prod(shape)))
            table = np.array([place for _, places in parts for place in places])
            rows, counts = best_boxes(torch.cat(list(map(self._runtime.run, inputs))), MOST_BOXES, self._needs_nms)
            margin, small, full = to_device(table[:, 1:], self.device).view(-1, 3, 1, 2).tile(2).unbind(1)
            rows[..., :4] = ((rows[..., :4] - margin) * full / small).clamp(min=0).minimum(full)
            for index, own, count in zip(table[:, 0].tolist(), rows.cpu().numpy(), counts.tolist(), strict=True):
                found[index] = own[:count]
        return [found[index] for index in range(first)]

    def input_shape(self, height: int, width: int) -> tuple[int, ...]:
        return tuple(self._padded(self.size_px if self._preparation.letterbox else side) for side in (height, width))

    def _padded(self, side_px: int) -> int:
        return -(-side_px // self._stride) * self._stride

    def _boxes(self, output: np.ndarray) -> np.ndarray:
        if not self._needs_nms:
            return output[output[:, 4] > MIN_SCORE][:MOST_BOXES]
        # Rows are centre x, centre y, width, height and a score for each class; columns are places in the image.
        labels, places = np.nonzero(output[4:] > MIN_SCORE)
        centres, halves = output[:2, places], output[2:4, places] / 2
        return suppress(np.vstack([centres - halves, centres + halves, output[4 + labels, places], labels]).T)
