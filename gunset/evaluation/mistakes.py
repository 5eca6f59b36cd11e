"""The worst misses and false alarms."""

from typing import Any

import numpy as np
import pandas as pd

from gunset.core.boxes import areas
from gunset.core.dataset import CORNERS
from gunset.evaluation.counts import PAPER_IOU, PAPER_SCORE
from gunset.evaluation.matching import WRONG, Boxes, Matcher

_SHOWN, _ELSEWHERE_IOU = 6, 0.1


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
