"""A trained classifier, its file, and its use as a detector, as in R-CNN. Import it only in a child process."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import special

from gunset.baselines.classifier.networks import build_network
from gunset.baselines.classifier.proposals import propose
from gunset.baselines.classifier.samples import BACKGROUND, cut
from gunset.core.devices import choose_device, describe_hardware, fastest_layout, torch_device
from gunset.core.errors import GunsetError
from gunset.core.files import write_atomically
from gunset.evaluation.nms import MIN_SCORE, suppress

_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 4 * 144**2, 256 * 144**2  # On a CPU, a batch that fits its cache is fastest.

_NMS_IOU = 0.3  # Regions nest, and a part of an object overlaps the whole by much less than YOLO's repeats do.
_LEAST_SIZE_PX, _CROPS_ACROSS = 416, 4


class Classifier:
    """Several threads may use it at once."""

    def __init__(self, weights: Path, device: str | None = None) -> None:
        self.device, self.hardware = open_device(device)
        try:
            saved = torch.load(weights, map_location="cpu", weights_only=True)
            self.classes: list[str] = saved["classes"]
            self.size_px: int = saved["imgsz"]
            if saved["model"] != "vgg-like":
                import torchvision  # noqa: F401  # With PyTorch 2.6, it cannot be imported on the meta device.
            with torch.device("meta"):  # Drawing first weights, only to replace them, takes seconds for VGG-16.
                network = build_network(saved["model"], self.size_px, len(self.classes))
            network.load_state_dict(saved["state"], assign=True)
        except Exception as error:  # Unpickling a file that is something else can raise anything.
            raise GunsetError(
                f"{weights} cannot be loaded as a classifier; name a weights.pt that gunset trained."
            ) from error
        self.network = network.eval().to(self.device, memory_format=fastest_layout(self.device))
        self.parameters = sum(tensor.numel() for tensor in network.parameters())
        self.runs_on = f"PyTorch on {self.hardware}"

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        return logits_of(self.network, crops, self.device)


def open_device(device: str | None) -> tuple[Any, str]:
    """Return PyTorch's device and the hardware's name. Of several GPUs, the first is used."""
    name = choose_device(device).partition(",")[0]
    return torch_device(name), describe_hardware(name)


def logits_of(network: Any, crops: np.ndarray, device: Any) -> np.ndarray:
    step = max(4, (_CPU_BATCH_PIXELS if device.type == "cpu" else _GPU_BATCH_PIXELS) // crops.shape[-1] ** 2)
    with torch.inference_mode():
        batches = (torch.tensor(crops[start : start + step], device=device) for start in range(0, len(crops), step))
        return torch.cat([network(batch) for batch in batches]).float().cpu().numpy()


def save(content: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # Given a path, PyTorch would write the file's name into it.
    torch.save(content, buffer)
    write_atomically(path, buffer.getvalue())


class ClassifierDetector:
    batch = 1  # One image's proposals fill a batch.
    distorts_on_device = False

    def __init__(self, weights: Path, device: str | None = None) -> None:
        self._model = Classifier(weights, device)
        *self.classes, last = self._model.classes
        if last != BACKGROUND:
            raise GunsetError(
                f"{weights} is a classifier with no background class, so it would find an object in every region; "
                "train it with `background: true`."
            )
        self.size_px = max(_LEAST_SIZE_PX, _CROPS_ACROSS * self._model.size_px)
        self.parameters, self.runs_on = self._model.parameters, self._model.runs_on
        self.trained_under: list[str] = []

    def detect(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self._find(image) for image in images]

    def _find(self, image: np.ndarray) -> np.ndarray:
        boxes = propose(image)
        if not len(boxes):
            return np.empty((0, 6))
        chances = special.softmax(self._model(cut(image, boxes, self._model.size_px)), axis=1)[:, :-1]
        places, labels = np.nonzero(chances > MIN_SCORE)
        return suppress(np.column_stack([boxes[places], chances[places, labels], labels]), _NMS_IOU)
