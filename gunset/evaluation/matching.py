"""Which predictions are right."""

import numpy as np
import pandas as pd

from gunset.core.boxes import areas
from gunset.core.dataset import CORNERS, Dataset
from gunset.evaluation.nms import MOST_BOXES

WRONG, IGNORED = -1, -2


def _places(names: pd.Series | list[str], column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)  # Each is repeated for many boxes.
    return pd.Index(names, dtype=object).get_indexer(distinct)[codes]


class Boxes:
    """Boxes as arrays, with the index of each one's image and class."""

    def __init__(self, dataset: Dataset, table: pd.DataFrame) -> None:
        self.picture = _places(dataset.images["file"], table["file"])
        self.label = _places(dataset.classes, table["label"])
        self.row = np.arange(len(table))
        self.corners = table[CORNERS].to_numpy(float)
        self.score = table["score"].to_numpy(float)
        self.cell = self.picture * len(dataset.classes) + self.label

    def keep(self, rows: np.ndarray) -> None:
        for name, values in vars(self).items():
            setattr(self, name, values[rows])


class Matcher:
    """A dataset's true boxes, and the guesses at them in COCO's order: best first, then by image."""

    def __init__(self, dataset: Dataset, predictions: pd.DataFrame) -> None:
        self.dataset = dataset
        truth, guesses = self.truth, self.guesses = Boxes(dataset, dataset.boxes), Boxes(dataset, predictions)
        guesses.keep(np.flatnonzero((guesses.picture >= 0) & (guesses.label >= 0)))
        guesses.keep(np.lexsort([guesses.picture, -guesses.score]))
        guesses.keep(pd.Series(guesses.cell).groupby(guesses.cell).cumcount().to_numpy() < MOST_BOXES)
        self.crowd = dataset.boxes["crowd"].to_numpy(bool)

        # Every pair of a guess and a true box of its image and class.
        by_cell = np.argsort(truth.cell, kind="stable")
        first, end = np.searchsorted(truth.cell[by_cell], [guesses.cell, guesses.cell + 1])
        guess = np.repeat(np.arange(len(first)), end - first)
        true = by_cell[first[guess] + np.arange(len(guess)) - np.searchsorted(guess, guess)]
        ours, theirs = guesses.corners[guess], truth.corners[true]
        shared = (np.minimum(ours[:, 2:], theirs[:, 2:]) - np.maximum(ours[:, :2], theirs[:, :2])).clip(0).prod(axis=1)
        # A guess inside a crowd is a match, however small it is.
        iou = shared / np.maximum(areas(ours) + np.where(self.crowd[true], 0, areas(theirs) - shared), 1e-12)
        order = np.lexsort([-true, -iou, self.crowd[true], guess])
        self._guess, self._true, self._iou = guess[order], true[order], iou[order]

    def coco(self, min_iou: float) -> np.ndarray:
        """Return each guess's true box, `WRONG` or `IGNORED`. A guess takes the best box that is still free."""
        near = self._iou >= min_iou
        outcomes: dict[int, int] = {}
        taken: set[int] = set()
        pairs = (values[near].tolist() for values in (self._guess, self._true, self.crowd[self._true]))
        for guess, true, crowd in zip(*pairs, strict=True):
            if guess not in outcomes and (crowd or true not in taken):
                outcomes[guess] = IGNORED if crowd else true
                taken.add(true)
        matches = np.full(len(self.guesses.score), WRONG)
        matches[list(outcomes)] = list(outcomes.values())
        return matches

    def voc(self, min_iou: float, optional: np.ndarray) -> np.ndarray:
        """As `coco`, but a guess gets its best box or none, and one at an `optional` box is ignored."""
        near = self._iou >= min_iou
        guess, best = np.unique(self._guess[near], return_index=True)
        true = self._true[near][best]
        first = np.unique(true, return_index=True)[1]
        matches = np.full(len(self.guesses.score), WRONG)
        matches[guess[first]] = true[first]
        matches[guess[optional[true]]] = IGNORED
        return matches

    def near_a_box(self, min_iou: float) -> np.ndarray:
        """Return which guesses overlap a true box of their class, taken or not."""
        return np.bincount(self._guess[self._iou >= min_iou], minlength=len(self.guesses.score)) > 0

    def missed(self, matches: np.ndarray) -> np.ndarray:
        """Return which true boxes are not among these matches. A crowd is never missed."""
        return ~self.crowd & ~np.isin(np.arange(len(self.crowd)), matches)
