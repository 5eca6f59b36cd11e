"""How sure a score is. Whole groups are resampled, since frames of one video succeed and fail together."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from gunset.evaluation.matching import IGNORED, Matcher

RESAMPLES = 1000
RECALLS = np.linspace(0, 1, 101)
_TAIL = 0.025
_LEAST_GROUPS = 3
_CELLS_AT_ONCE = 200_000


class Resamples:
    """`times[group, draw]` is how often a group was drawn. Draw 0 is the data as they are.

    The same images always get the same draws, so two models or two conditions can be compared draw by draw.
    """

    def __init__(self, groups: pd.Series, resamples: int = RESAMPLES) -> None:
        self.group_of_image, names = pd.factorize(groups, sort=True)
        count, rng = len(names), np.random.default_rng(0)
        self.times = np.ones((count, resamples + 1), np.uint8, order="F")
        for draw in range(1, resamples + 1):
            self.times[:, draw] = np.bincount(rng.integers(count, size=count), minlength=count)
        self.effective_groups = _effective_count(np.bincount(self.group_of_image))

    def share(self, name: str, above: np.ndarray, below: np.ndarray) -> dict[str, Any]:
        """Return the sum of one count by image as a share of another's, with its interval."""
        by_group = np.array([np.bincount(self.group_of_image, counts, len(self.times)) for counts in (above, below)])
        draws = ratio(*np.hstack([by_group @ times for times in self._blocks(len(self.times))]))
        groups = _effective_count(by_group[1])
        if draws[0] not in (0, 1):
            return estimate(name, draws, groups)
        # With no failure, or no success, every draw agrees. The exact binomial bound says what the groups can show.
        bound = _TAIL ** (1 / groups)
        return {name: float(draws[0]), f"{name}_interval": [bound, 1.0] if draws[0] else [0.0, 1 - bound]}

    def average_precision(self, matcher: Matcher, matches: np.ndarray) -> np.ndarray:
        """Return COCO's AP for each class (rows) in each draw (columns); NaN where a class has no true box."""
        predictions, truth, groups = matcher.predictions, matcher.truth, len(self.times)
        result = np.full((len(matcher.dataset.classes), self.times.shape[1]), np.nan)
        for label in np.unique(truth.label[~matcher.crowd]):
            own = (predictions.label == label) & (matches != IGNORED)
            right, group = matches[own] >= 0, self.group_of_image[predictions.image[own]]
            # Precision peaks only at right predictions, so the predictions up to each are counted by group, once.
            hits, run = int(right.sum()), np.cumsum(right) - right
            runs = sparse.csr_array((np.ones(len(run)), (run, group)), shape=(hits + 1, groups))[:hits]
            true_images = truth.image[(truth.label == label) & ~matcher.crowd]
            wanted = np.bincount(self.group_of_image[true_images], minlength=groups).astype(float)
            result[label] = np.concatenate(
                [
                    _interpolated_ap(times[group[right]].cumsum(0), (runs @ times).cumsum(0), wanted @ times)
                    for times in self._blocks(max(hits, groups))
                ]
            )
        return result

    def _blocks(self, rows: int) -> Iterator[np.ndarray]:
        step = max(8, _CELLS_AT_ONCE // rows)
        for start in range(0, self.times.shape[1], step):
            yield self.times[:, start : start + step].astype(float, order="C")


def _effective_count(sizes: np.ndarray) -> float:
    """A few large groups among many small ones tell no more than this many equal ones (Kish)."""
    return float(sizes.sum() ** 2 / max((sizes**2).sum(), 1))


def _interpolated_ap(right: np.ndarray, predicted: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    precision = np.maximum.accumulate((right / np.maximum(predicted, 1))[::-1])[::-1]
    reached = np.searchsorted(RECALLS, (right / np.maximum(wanted, 1)).T, side="right").T
    areas = (precision * np.diff(reached, axis=0, prepend=0)).sum(axis=0) / len(RECALLS)
    return np.where(wanted > 0, areas, np.nan)


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where there is nothing to divide by."""
    return np.asarray(above) / np.where(np.asarray(below) > 0, below, np.nan)


def mean_of_known(values: np.ndarray) -> np.ndarray:
    """Return the mean over rows that are not NaN."""
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def known(value: float | np.ndarray) -> float | None:
    return float(value) if np.isfinite(value) else None


def interval(draws: np.ndarray, effective_groups: float) -> list[float] | None:
    """Return the 95% interval of a figure, given its value in each draw, or None if the groups are too few.

    It is Efron's BCa interval, since AP is skewed and biased upwards in a small sample, with the acceleration taken
    from the draws' skewness. Student's t widens it where the groups are few.
    """
    value, resampled = draws[0], draws[1:][np.isfinite(draws[1:])]
    if effective_groups < _LEAST_GROUPS or not np.isfinite(value) or not len(resampled):
        return None
    below = ((resampled < value).mean() + (resampled <= value).mean()) / 2
    bias = special.ndtri(np.clip(below, 1 / RESAMPLES, 1 - 1 / RESAMPLES))
    acceleration = (((resampled - resampled.mean()) / max(resampled.std(), 1e-9)) ** 3).mean() / 6
    freedom = effective_groups - 1
    ends = bias + special.stdtrit(freedom, [_TAIL, 1 - _TAIL]) * (effective_groups / freedom) ** 0.5
    low, high = np.quantile(resampled, special.ndtr(bias + ends / np.maximum(1 - acceleration * ends, 1e-9)))
    return [float(min(low, value)), float(max(high, value))]


def estimate(name: str, draws: np.ndarray, effective_groups: float) -> dict[str, Any]:
    return {name: known(draws[0]), f"{name}_interval": interval(draws, effective_groups)}
