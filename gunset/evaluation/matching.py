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
        self.image = _places(dataset.images["file"], table["file"])
        self.label = _places(dataset.classes, table["label"])
        self.row = np.arange(len(table))
        self.corners = table[CORNERS].to_numpy(float)
        self.score = table["score"].to_numpy(float)
        self.cell = self.image * len(dataset.classes) + self.label

    def keep(self, rows: np.ndarray) -> None:
        for name, values in vars(self).items():
            setattr(self, name, values[rows])


class Matcher:
    """A dataset's true boxes, and the predictions at them in COCO's order: best first, then by image."""

    def __init__(self, dataset: Dataset, table: pd.DataFrame) -> None:
        self.dataset = dataset
        truth, predictions = self.truth, self.predictions = Boxes(dataset, dataset.boxes), Boxes(dataset, table)
        predictions.keep(np.flatnonzero((predictions.image >= 0) & (predictions.label >= 0)))
        predictions.keep(np.lexsort([predictions.image, -predictions.score]))
        predictions.keep(pd.Series(predictions.cell).groupby(predictions.cell).cumcount().to_numpy() < MOST_BOXES)
        self.crowd = dataset.boxes["crowd"].to_numpy(bool)

        # Every pair of a prediction and a true box of its image and class.
        by_cell = np.argsort(truth.cell, kind="stable")
        first, end = np.searchsorted(truth.cell[by_cell], [predictions.cell, predictions.cell + 1])
        prediction = np.repeat(np.arange(len(first)), end - first)
        true = by_cell[first[prediction] + np.arange(len(prediction)) - np.searchsorted(prediction, prediction)]
        ours, theirs = predictions.corners[prediction], truth.corners[true]
        shared = (np.minimum(ours[:, 2:], theirs[:, 2:]) - np.maximum(ours[:, :2], theirs[:, :2])).clip(0).prod(axis=1)
        # A prediction inside a crowd is a match, however small it is.
        iou = shared / np.maximum(areas(ours) + np.where(self.crowd[true], 0, areas(theirs) - shared), 1e-12)
        order = np.lexsort([-true, -iou, self.crowd[true], prediction])
        self._prediction, self._true, self._iou = prediction[order], true[order], iou[order]

    def coco(self, min_iou: float) -> np.ndarray:
        """Return each prediction's true box, `WRONG` or `IGNORED`. It takes the best box that is still free."""
        near = self._iou >= min_iou
        outcomes: dict[int, int] = {}
        taken: set[int] = set()
        pairs = (values[near].tolist() for values in (self._prediction, self._true, self.crowd[self._true]))
        for prediction, true, crowd in zip(*pairs, strict=True):
            if prediction not in outcomes and (crowd or true not in taken):
                outcomes[prediction] = IGNORED if crowd else true
                taken.add(true)
        matches = np.full(len(self.predictions.score), WRONG)
        matches[list(outcomes)] = list(outcomes.values())
        return matches

    def voc(self, min_iou: float, optional: np.ndarray) -> np.ndarray:
        """As `coco`, but a prediction gets its best box or none, and one at an `optional` box is ignored."""
        near = self._iou >= min_iou
        prediction, best = np.unique(self._prediction[near], return_index=True)
        true = self._true[near][best]
        first = np.unique(true, return_index=True)[1]
        matches = np.full(len(self.predictions.score), WRONG)
        matches[prediction[first]] = true[first]
        matches[prediction[optional[true]]] = IGNORED
        return matches

    def near_a_box(self, min_iou: float) -> np.ndarray:
        """Return which predictions overlap a true box of their class, taken or not."""
        return np.bincount(self._prediction[self._iou >= min_iou], minlength=len(self.predictions.score)) > 0

    def missed(self, matches: np.ndarray) -> np.ndarray:
        """Return which true boxes are not among these matches. A crowd is never missed."""
        return ~self.crowd & ~np.isin(np.arange(len(self.crowd)), matches)
