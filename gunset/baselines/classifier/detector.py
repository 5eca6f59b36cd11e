"""A classifier with a background class as a Detector, as in R-CNN. Import it only in a child process."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import special

from gunset.baselines.classifier.crops import cut
from gunset.baselines.classifier.model import Classifier
from gunset.baselines.classifier.proposals import propose
from gunset.baselines.classifier.samples import BACKGROUND
from gunset.core.errors import GunsetError
from gunset.evaluation.nms import MIN_SCORE, suppress

_NMS_IOU = 0.3  # Regions nest, and a part of an object overlaps the whole by much less than YOLO's repeats do.
_LEAST_SIZE_PX, _CROPS_ACROSS = 416, 4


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
