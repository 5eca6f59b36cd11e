"""COCO's scores for a set of predictions."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hotcoco import COCO, COCOeval

from gunset.core.dataset import Dataset
from gunset.core.executor import worker_count
from gunset.evaluation.matching import Boxes
from gunset.formats.coco import to_coco

COCO_FIGURES = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)
_ERRORS = {
    "Miss": "missed",
    "Bkg": "background",
    "Cls": "wrong_class",
    "Loc": "wrong_place",
    "Both": "wrong_class_and_place",
    "Dupe": "duplicate",
}


def to_coco_results(dataset: Dataset, predictions: pd.DataFrame) -> np.ndarray:
    """Return rows of `image id, x, y, width, height, score, category id`, numbered as `to_coco` numbers them."""
    boxes = Boxes(dataset, predictions)
    starts, ends = boxes.corners[:, :2], boxes.corners[:, 2:]
    rows = np.column_stack([boxes.image + 1, starts, ends - starts, boxes.score, boxes.label + 1])
    return rows[(boxes.image >= 0) & (boxes.label >= 0)]


def score_conditions(dataset: Dataset, predictions: dict[str, pd.DataFrame]) -> dict[str, dict[str, Any]]:
    """Return COCO's twelve figures, and AP by class, for each condition. A figure with no true box is None."""
    score = partial(_coco_scores, COCO(to_coco(dataset)), dataset)
    with ThreadPoolExecutor(worker_count()) as pool:
        return dict(zip(predictions, pool.map(score, predictions.values()), strict=True))


def _coco_scores(truth: COCO, dataset: Dataset, boxes: pd.DataFrame) -> dict[str, Any]:
    evaluation = _evaluate(truth, dataset, boxes)
    evaluation.accumulate()
    # Axes: IoU threshold, recall, class, scale, most detections.
    precision, recall = (np.asarray((evaluation.eval or {})[name]) for name in ("precision", "recall"))
    plain = precision[..., 0, -1]
    slices = [plain, plain[0], plain[5], *(precision[..., scale, -1] for scale in (1, 2, 3))]
    slices += [*(recall[..., 0, most] for most in range(3)), *(recall[..., scale, -1] for scale in (1, 2, 3))]
    return dict(zip(COCO_FIGURES, map(_mean, slices), strict=True)) | {
        "classes": {
            name: {"ap": _mean(plain[..., index]), "ap50": _mean(plain[0, :, index])}
            for index, name in enumerate(dataset.classes)
        }
    }


def explain_errors(dataset: Dataset, predictions: pd.DataFrame, min_iou: float) -> dict[str, Any]:
    """Return the confusion matrix and TIDE's kinds of error.

    Rows are true classes and columns predicted ones; the last of each is the background.
    """
    evaluation = _evaluate(COCO(to_coco(dataset)), dataset, predictions)
    counts = evaluation.tide_errors(pos_thr=min_iou)["counts"]
    return {
        "confusion": {"classes": dataset.classes, "matrix": evaluation.confusion_matrix(min_iou)["matrix"].tolist()},
        "errors": {name: counts[key] for key, name in _ERRORS.items()},
    }


def _evaluate(truth: COCO, dataset: Dataset, predictions: pd.DataFrame) -> COCOeval:
    evaluation = COCOeval(truth, truth.load_res(to_coco_results(dataset, predictions)), "bbox")
    evaluation.evaluate()
    return evaluation


def _mean(values: np.ndarray) -> float | None:
    return float(values[values > -1].mean()) if (values > -1).any() else None
