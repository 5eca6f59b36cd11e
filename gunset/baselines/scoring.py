"""COCO's scores for a set of predictions."""

from typing import Any

import numpy as np
import pandas as pd
from hotcoco import COCO, COCOeval

from gunset.core.dataset import Dataset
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
    image_ids = pd.Index(dataset.images["file"]).get_indexer(predictions["file"]) + 1
    class_ids = pd.Index(dataset.classes, dtype=object).get_indexer(predictions["label"]) + 1
    x1, y1, x2, y2, score = predictions[["x1", "y1", "x2", "y2", "score"]].to_numpy(float).T
    return np.column_stack([image_ids, x1, y1, x2 - x1, y2 - y1, score, class_ids])[(image_ids > 0) & (class_ids > 0)]


def score_conditions(dataset: Dataset, predictions: dict[str, pd.DataFrame]) -> dict[str, dict[str, Any]]:
    """Return COCO's twelve figures, and AP by class, for each condition. A figure with no true box is None."""
    truth = COCO(to_coco(dataset))
    scores = {}
    for condition, boxes in predictions.items():
        evaluation = _evaluate(truth, dataset, boxes)
        evaluation.accumulate()
        # Axes: IoU threshold, recall, class, scale, most detections.
        precision, recall = (np.asarray((evaluation.eval or {})[name]) for name in ("precision", "recall"))
        plain = precision[..., 0, -1]
        slices = [plain, plain[0], plain[5], *(precision[..., scale, -1] for scale in (1, 2, 3))]
        slices += [*(recall[..., 0, most] for most in range(3)), *(recall[..., scale, -1] for scale in (1, 2, 3))]
        scores[condition] = dict(zip(COCO_FIGURES, map(_mean, slices), strict=True)) | {
            "classes": {
                name: {"ap": _mean(plain[..., index]), "ap50": _mean(plain[0, :, index])}
                for index, name in enumerate(dataset.classes)
            }
        }
    return scores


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
