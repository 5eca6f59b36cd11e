"""Average precision: COCO's scores, the precision-recall curve, and PASCAL VOC's two ways of summing it up."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from hotcoco import COCO, COCOeval

from gunset.core.dataset import Dataset
from gunset.core.executor import worker_count
from gunset.evaluation.intervals import RECALLS, known, mean_of_known
from gunset.evaluation.matching import IGNORED, Boxes, Matcher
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

_IOU = 0.5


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


def precision_curves(matcher: Matcher) -> dict[str, list[float]]:
    """Return each class's precision at recall 0, 0.01 … 1, whose mean is its AP50."""
    curves = _curves(matcher, matcher.coco(_IOU), matcher.crowd)
    return {name: _at(RECALLS, *curve).round(3).tolist() for name, curve in curves.items()}


def voc_scores(matcher: Matcher) -> dict[str, Any]:
    """Return AP over all points, as since VOC 2010, and over eleven, as in VOC 2007. Difficult boxes do not count."""
    optional = matcher.crowd | matcher.dataset.boxes["difficult"].to_numpy(bool)
    curves = _curves(matcher, matcher.voc(_IOU, optional), optional)
    areas = {name: float(np.diff(recall, prepend=0) @ precision) for name, (recall, precision) in curves.items()}
    eleven = [_at(np.arange(11) / 10, *curve).mean() for curve in curves.values()]
    return {
        "ap": known(mean_of_known(np.array(list(areas.values())))),
        "ap_11_points": known(mean_of_known(np.array(eleven))),
        "classes": areas,
    }


def _curves(matcher: Matcher, matches: np.ndarray, optional: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return recall after each prediction, and the best precision from there on, for each class that has true boxes."""
    curves = {}
    for label, wanted in zip(*np.unique(matcher.truth.label[~optional], return_counts=True), strict=True):
        right = (matches[(matcher.predictions.label == label) & (matches != IGNORED)] >= 0).cumsum()
        precision = right / np.arange(1, len(right) + 1)
        curves[matcher.dataset.classes[label]] = right / wanted, np.maximum.accumulate(precision[::-1])[::-1]
    return curves


def _at(levels: np.ndarray, recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return np.append(precision, 0)[np.searchsorted(recall, levels)]
