"""Choosing a fusion's weights and thresholds on val."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd

from gunset.baselines.ensemble.detector import fuse_tables, joint_classes
from gunset.baselines.ensemble.fusion import Fusion
from gunset.baselines.settings import Method
from gunset.core.dataset import Dataset
from gunset.evaluation.average_precision import score_conditions
from gunset.evaluation.counts import PAPER_SCORE

_CHOICES = {"iou": (0.45, 0.55, 0.65, 0.75), "sigma": (0.01, 0.05, 0.2, 0.5), "min_score": (0.001, 0.01, 0.05, 0.15)}
_WEIGHTS = (0.1, 0.3, 1.0, 3.0)
_MOST_ROUNDS = 3


def merits(val: Dataset, tables: Sequence[pd.DataFrame]) -> list[float]:
    """Return each table's AP50 plus AP. AP50 alone would be blind to how well a fusion places its boxes."""
    scores = score_conditions(val, {str(number): table for number, table in enumerate(tables)})
    return [(own["ap50"] or 0) + (own["ap"] or 0) for own in scores.values()]


def tune_fusion(val: Dataset, tables: Sequence[pd.DataFrame], method: Method) -> Fusion:
    """Return the best fusion that changing one value at a time reaches. With no boxes in val, that is the plain one."""
    best = Fusion(method=method, weights=(1.0,) * len(tables))
    if val.boxes.empty:
        return best
    tables = [table[table["file"].isin(val.images["file"])] for table in tables]
    classes = joint_classes([val.classes, *(table["label"].unique() for table in tables)])

    @cache
    def merit(fusion: Fusion) -> float:
        return merits(val, [fuse_tables(tables, classes, fusion)])[0]

    knobs: list[str | int] = ["sigma" if method == "soft-nms" else "iou", "min_score", *range(len(tables))]
    for _ in range(_MOST_ROUNDS):
        for knob in knobs:
            best = max([best, *_turned(best, knob)], key=merit)
    if method != "wbf":
        return best
    fused, best_member = fuse_tables(tables, classes, best), tables[np.argmax(merits(val, tables))]
    return best.model_copy(update={"power": _power(fused["score"], best_member["score"])})


def _power(fused: pd.Series, member: pd.Series) -> float:
    """Return the power that makes as many fused boxes sure as the member has.

    WBF averages a sure box's score with those of every faint box near it, so that few would pass a usual threshold.
    """
    last_sure = fused.nlargest(int((member >= PAPER_SCORE).sum())).min()
    return math.floor(1000 * math.log(PAPER_SCORE, last_sure)) / 1000 if 0 < last_sure < PAPER_SCORE else 1.0


def _turned(fusion: Fusion, knob: str | int) -> Iterator[Fusion]:
    """Yield the fusion with each choice for a setting, or for the weight of the member with this number."""
    if isinstance(knob, str):
        yield from (fusion.model_copy(update={knob: value}) for value in _CHOICES[knob])
    else:
        before, after = fusion.weights[:knob], fusion.weights[knob + 1 :]
        yield from (fusion.model_copy(update={"weights": (*before, weight, *after)}) for weight in _WEIGHTS)
