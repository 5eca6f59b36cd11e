"""What embeddings say of a dataset: which items are alike, how a class divides, and whose class looks wrong."""

from typing import NamedTuple

import numpy as np

_DIVIDING_RIDGE, _CHECKING_RIDGE = 0.3, 1.0
_FIRST_AT_RANDOM = 10  # A fit to fewer answers is unsure of the wrong boxes.
_WEIGHT_IF_DOUBTED = 0.05


class Fit(NamedTuple):
    """Each item's likeliest class, and by how much its class leads the next."""

    classes: np.ndarray
    margins: np.ndarray


def as_directions(vectors: np.ndarray) -> np.ndarray:
    """Return unit vectors, less what all have in common. One that is zero, and so unknown, stays zero."""
    directions, known = vectors.astype(np.float32), vectors.any(axis=1)
    directions -= directions.sum(axis=0) / max(known.sum(), 1)
    directions *= (known / np.sqrt(np.einsum("ij,ij->i", directions, directions)).clip(1e-9))[:, None]
    return directions


def likeness(directions: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """Return each item's cosine with the nearest of the rows `examples`."""
    return (directions @ directions[examples].T).max(axis=1)


def divide(directions: np.ndarray, answers: np.ndarray, count: int) -> tuple[Fit | None, np.ndarray]:
    """Take each item's answer, or -1. Return a fit once each of `count` classes has one, and an order of asking."""
    known, at_random = answers >= 0, np.random.default_rng(0).permutation(len(answers))
    if len(set(answers[known].tolist())) < count:
        return None, at_random
    examples = directions[known]
    gram = examples.T @ examples + _DIVIDING_RIDGE * np.eye(examples.shape[1], dtype=np.float32)
    scores = directions @ np.linalg.solve(gram, examples.T @ _targets(answers[known], count))
    fit = Fit(scores.argmax(axis=1), np.diff(np.sort(scores, axis=1)[:, -2:])[:, 0])
    return fit, at_random if known.sum() < _FIRST_AT_RANDOM else np.argsort(fit.margins, kind="stable")


def check_classes(directions: np.ndarray, labels: np.ndarray) -> Fit:
    """Predict each item's class from all the others. Its margin is that of its own label, and below 0 if that loses."""
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    # Unweighted, a rare class would lose everywhere.
    balance = (len(labels) / np.count_nonzero(sizes) / sizes[labels]).astype(np.float32)
    features = np.c_[directions, np.ones(len(labels), np.float32)]
    targets, weights = _targets(labels, len(sizes)), balance
    for _ in range(2):  # The second fit all but leaves out the labels that the first doubts.
        weighted = features.T * weights
        inverse = np.linalg.inv(weighted @ features + _CHECKING_RIDGE * np.eye(features.shape[1])).astype(np.float32)
        leverage = (weights * np.einsum("ij,ij->i", features @ inverse, features))[:, None]
        scores = (features @ (inverse @ (weighted @ targets)) - leverage * targets) / (1 - leverage)
        scores[:, sizes == 0] = -np.inf
        margins = scores[rows, labels] - np.where(targets > 0, -np.inf, scores).max(axis=1)
        weights = balance * np.where(margins > 0, 1, _WEIGHT_IF_DOUBTED).astype(np.float32)
    return Fit(scores.argmax(axis=1), margins)


def _targets(labels: np.ndarray, count: int) -> np.ndarray:
    return np.eye(count, dtype=np.float32)[labels] - np.float32(1 / count)
