"""Sensitivity, specificity and loss."""

import numpy as np
from scipy import special

from gunset.evaluation.intervals import ratio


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
