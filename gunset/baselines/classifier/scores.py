"""Scoring a classifier: sensitivity, specificity and loss."""

import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gunset.baselines.classifier.samples import BACKGROUND, NO_PROPOSALS, TO_SCORE, Samples, write_samples
from gunset.core.dataset import Dataset
from gunset.core.devices import run_with_torch
from gunset.core.errors import GunsetError
from gunset.evaluation.intervals import Resamples, estimate, known, mean_of_known, ratio

_LATENCY_RUNS = 15


def confusion_matrix(
    truth: np.ndarray, predictions: np.ndarray, classes: int, times: np.ndarray | None = None
) -> np.ndarray:
    """Return how often each class (rows) was taken for each (columns), with each sample counted `times` times."""
    return np.bincount(truth * classes + predictions, times, classes**2).reshape(classes, classes)


def rates(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Return each class's sensitivity and specificity against all the others; NaN for a class with no sample."""
    right, true, predicted = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    others = (matrix.sum() - true) * (true > 0)
    return {"sensitivity": ratio(right, true), "specificity": 1 - ratio(predicted - right, others)}


def losses(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return each sample's cross-entropy."""
    return -special.log_softmax(logits.astype(float), axis=1)[np.arange(len(truth)), truth]


def score_classifier(weights: Path, dataset: Dataset, device: str | None = None) -> dict[str, Any]:
    """Return the scores on every sample of the dataset. A model with a background class also meets some background."""
    (facts,) = run_with_torch(f"{__name__}:describe_in_child", (weights.resolve(), device))
    classes, size_px = facts.pop("classes"), facts.pop("size_px")
    with tempfile.TemporaryDirectory(prefix="gunset-") as scratch:
        quota = TO_SCORE if BACKGROUND in classes else NO_PROPOSALS
        samples = write_samples(dataset, size_px, quota, Path(scratch) / "crops")
        if not samples.labels:
            raise GunsetError("There is nothing to score a classifier on; it needs boxes, or class folders.")
        (logits,) = run_with_torch(f"{__name__}:classify_in_child", (weights.resolve(), device, samples))
    return score_logits(logits, classes, samples.labels, samples.groups) | facts


def score_logits(logits: np.ndarray, classes: list[str], labels: list[str], groups: list[str]) -> dict[str, Any]:
    """A label that is not among the model's `classes` counts as a mistake, and has no loss."""
    names = list(dict.fromkeys([*classes, *sorted(set(labels))]))
    truth, predictions = pd.Index(names).get_indexer(labels), logits.argmax(axis=1)
    resamples, learnt = Resamples(pd.Series(groups)), truth < len(classes)
    by_class = {
        name: {"samples": int((is_one := truth == index).sum())}
        | resamples.share("sensitivity", is_one & (predictions == index), is_one)
        | resamples.share("specificity", ~is_one & (predictions != index), ~is_one)
        for index, name in enumerate(names)
        if index in truth
    }
    draws = [
        rates(confusion_matrix(truth, predictions, len(names), times[resamples.group_of_image]))
        for times in resamples.times.T
    ]
    means: dict[str, Any] = {}
    for rate in ("sensitivity", "specificity"):
        means |= estimate(rate, mean_of_known(np.array([draw[rate] for draw in draws]).T), resamples.effective_groups)
        if means[rate] in (0, 1):  # Every draw agrees, so the classes' exact bounds stand in.
            means[f"{rate}_interval"] = np.mean([own[f"{rate}_interval"] for own in by_class.values()], 0).tolist()
    return {
        "samples": len(truth),
        "groups": len(resamples.times),
        **resamples.share("accuracy", truth == predictions, np.ones(len(truth))),
        **means,
        "loss": known(ratio(losses(logits[learnt], truth[learnt]).sum(), learnt.sum())),
        "classes": by_class,
        "unknown_classes": names[len(classes) :],
        "confusion": {"classes": names, "matrix": confusion_matrix(truth, predictions, len(names)).tolist()},
    }


def describe_in_child(task: tuple[Path, str | None], send: Callable[[Any], None]) -> None:
    from gunset.baselines.classifier.model import Classifier

    model = Classifier(*task)
    crop = np.zeros((1, model.size_px, model.size_px), np.uint8)
    latency_ms = round(1000 * statistics.median(timeit.repeat(lambda: model(crop), number=1, repeat=_LATENCY_RUNS)), 1)
    send({"classes": model.classes, "size_px": model.size_px, "runtime": model.runs_on, "latency_ms": latency_ms})


def classify_in_child(task: tuple[Path, str | None, Samples], send: Callable[[Any], None]) -> None:
    from gunset.baselines.classifier.model import Classifier

    send(Classifier(*task[:2])(task[2].crops()))
