"""Box-scale histograms and the JS divergence between them."""

import numpy as np
import pandas as pd

from gunset.core.boxes import SCALES, coco_scales
from gunset.core.dataset import CORNERS, Dataset


def js_divergence(counts: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the Jensen-Shannon divergence, base 2, between histograms along the last axis.

    This is the square of scipy's `jensenshannon`. An empty histogram is 0.5 from any other.
    """
    p, q = (histogram / np.maximum(histogram.sum(-1, keepdims=True), 1e-12) for histogram in (counts, reference))
    mean = (p + q) / 2 + 1e-300
    return (p * np.log2(p / mean + 1e-300) + q * np.log2(q / mean + 1e-300)).sum(-1).clip(min=0) / 2


def count_objects(dataset: Dataset, codes: np.ndarray, size: int) -> np.ndarray:
    """Return counts by (code, class, scale), given each image's code; a code of -1 is left out.

    An image of a class folder counts as one large object.
    """
    images, boxes = dataset.images, dataset.boxes
    whole = images["label"].notna().to_numpy()
    owners = np.concatenate([codes[pd.Index(images["file"]).get_indexer(boxes["file"])], codes[whole]])
    labels = pd.Index(dataset.classes, dtype=object).get_indexer(pd.concat([boxes["label"], images["label"][whole]]))
    scales = np.concatenate([coco_scales(boxes[CORNERS]), np.full(whole.sum(), len(SCALES) - 1)])
    shape = size, len(dataset.classes), len(SCALES)
    cells = ((owners * shape[1] + labels) * shape[2] + scales)[(owners >= 0) & (labels >= 0)]
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
