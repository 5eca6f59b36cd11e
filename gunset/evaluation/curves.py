"""Precision against recall, and PASCAL VOC's two ways of summing it up."""

from typing import Any

import numpy as np

from gunset.evaluation.intervals import RECALLS, known, mean_of_known
from gunset.evaluation.matching import IGNORED, Matcher

_IOU = 0.5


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
