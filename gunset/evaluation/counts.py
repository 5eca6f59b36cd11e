"""Right and wrong answers at a confidence threshold, by box and by image, and the worst of the wrong ones."""

from typing import Any

import numpy as np
import pandas as pd

from gunset.core.boxes import areas
from gunset.core.dataset import CORNERS
from gunset.evaluation.intervals import Resamples, known, mean_of_known, ratio
from gunset.evaluation.matching import IGNORED, WRONG, Boxes, Matcher

PAPER_SCORE, PAPER_IOU = 0.5, 0.45
_MOST_ROC_POINTS = 200

_SHOWN, _ELSEWHERE_IOU = 6, 0.1


def _box_shares(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return {"precision": (tp, tp + fp), "recall": (tp, tp + fn), "f1": (2 * tp, 2 * tp + fp + fn)}


def count_boxes(matcher: Matcher, min_score: float, resamples: Resamples) -> dict[str, Any]:
    """Return TP, FP, FN and their rates: pooled, with intervals; as means over classes; and under `classes`."""
    predictions, truth, classes = matcher.predictions, matcher.truth, matcher.dataset.classes
    matches, sure = matcher.coco(PAPER_IOU), predictions.score >= min_score
    kinds = {
        "tp": (predictions, sure & (matches >= 0)),
        "fp": (predictions, sure & (matches == WRONG)),
        "fn": (truth, matcher.missed(matches[sure])),
    }
    by_class = {kind: np.bincount(boxes.label[rows], minlength=len(classes)) for kind, (boxes, rows) in kinds.items()}
    by_image = (np.bincount(boxes.image[rows], minlength=len(matcher.dataset)) for boxes, rows in kinds.values())
    rates = {name: ratio(*parts) for name, parts in _box_shares(**by_class).items()}
    present = by_class["tp"] + by_class["fn"] > 0
    # A detector that stays silent where there are boxes gets a precision of 0, as in Ultralytics and scikit-learn.
    rates["precision"][present & np.isnan(rates["precision"])] = 0
    scores: dict[str, Any] = {kind: int(counts.sum()) for kind, counts in by_class.items()}
    for name, parts in _box_shares(*by_image).items():
        scores |= resamples.share(name, *parts) | {f"mean_{name}": known(mean_of_known(rates[name][present]))}
    if scores["precision"] is None and present.any():
        scores["precision"] = 0.0
    scores["classes"] = {
        name: {kind: int(counts[index]) for kind, counts in by_class.items()}
        | {rate: known(values[index]) for rate, values in rates.items()}
        for index, name in enumerate(classes)
    }
    return scores


def best_threshold(matcher: Matcher) -> float | None:
    """Return the score from which predictions give the highest pooled F1, or None if none is right."""
    matches = matcher.coco(PAPER_IOU)
    right, scores = (values[matches != IGNORED] for values in (matches >= 0, matcher.predictions.score))
    if not right.any():
        return None
    f1 = 2 * right.cumsum() / (np.arange(1, len(right) + 1) + (~matcher.crowd).sum())
    # A threshold cannot part equal scores.
    return float(scores[np.where(np.diff(scores, append=-1) < 0, f1, 0).argmax()])


def fit_of_matches(matcher: Matcher) -> dict[str, Any]:
    """Return the mean IoU and generalised IoU of the boxes that AP50 counts as right."""
    matches = matcher.coco(0.5)
    ours, true = matcher.predictions.corners[matches >= 0], matcher.truth.corners[matches[matches >= 0]]
    least, most = np.minimum(ours, true), np.maximum(ours, true)
    shared, hull = areas(np.c_[most[:, :2], least[:, 2:]]), areas(np.c_[least[:, :2], most[:, 2:]])
    union = areas(ours) + areas(true) - shared
    fits = {"iou": shared / union, "giou": shared / union - (hull - union) / hull}
    return {"boxes": len(ours)} | {name: float(fit.mean()) if len(fit) else None for name, fit in fits.items()}


def count_images(matcher: Matcher, min_score: float, resamples: Resamples, label: int | None) -> dict[str, Any]:
    """Return how well the best score in an image says whether it holds a box of this class, or of any."""
    predictions, truth = matcher.predictions, matcher.truth
    own, true = (np.full(len(boxes.label), label is None) | (boxes.label == label) for boxes in (predictions, truth))
    best = np.zeros(len(matcher.dataset))
    np.maximum.at(best, predictions.image[own], predictions.score[own])
    holds, alarm = np.bincount(truth.image[true], minlength=len(best)) > 0, best >= min_score
    kinds = {"tp": holds & alarm, "fp": ~holds & alarm, "fn": holds & ~alarm, "tn": ~holds & ~alarm}
    scores: dict[str, Any] = {kind: int(images.sum()) for kind, images in kinds.items()}
    scores |= resamples.share("sensitivity", kinds["tp"], holds) | resamples.share("specificity", kinds["tn"], ~holds)
    scores |= resamples.share("accuracy", holds == alarm, np.ones(len(best)))
    return scores | _roc(holds, best)


def _roc(holds: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    if holds.all() or not holds.any():
        return {"auc": None, "roc": []}
    levels, level = np.unique(-scores, return_inverse=True)
    false, true = (
        np.r_[0, np.bincount(level[side], minlength=len(levels)).cumsum() / side.sum()] for side in (~holds, holds)
    )
    shown = np.unique(np.linspace(0, len(levels), _MOST_ROC_POINTS).round().astype(int))
    return {"auc": float(np.trapezoid(true, false)), "roc": np.column_stack([false, true])[shown].round(3).tolist()}


def worst_mistakes(matcher: Matcher) -> dict[str, list[dict[str, Any]]]:
    """Return the largest of the boxes that the model was least sure of, and its surest false alarms."""
    truth, predictions, matches = matcher.truth, matcher.predictions, matcher.coco(PAPER_IOU)
    sure, found_at = predictions.score >= PAPER_SCORE, np.zeros(len(truth.label))
    found_at[matches[matches >= 0]] = predictions.score[matches >= 0]
    misses = np.lexsort([-areas(truth.corners), found_at])
    # A second or loose box on a real gun is the mildest false alarm.
    alarms = np.argsort(matcher.near_a_box(_ELSEWHERE_IOU), kind="stable")
    return {
        "misses": _describe(matcher, truth, misses[matcher.missed(matches[sure])[misses]], found_at),
        "false_alarms": _describe(matcher, predictions, alarms[(sure & (matches == WRONG))[alarms]], predictions.score),
    }


def _describe(matcher: Matcher, boxes: Boxes, rows: np.ndarray, scores: np.ndarray) -> list[dict[str, Any]]:
    images = matcher.dataset.images
    # One from each group, or a single video could fill the list.
    repeated = pd.Series(images["group"].to_numpy()[boxes.image[rows]]).duplicated().to_numpy()
    return [
        {
            **images.loc[boxes.image[row], ["file", "sha256"]],
            "label": matcher.dataset.classes[boxes.label[row]],
            **dict(zip(CORNERS, boxes.corners[row].round(1).tolist(), strict=True)),
            "score": float(scores[row]),
        }
        for row in rows[~repeated][:_SHOWN]
    ]
