"""Time each fusion of 3 models' boxes on 5,000 generated images, against ensemble-boxes.

python benchmarks/fusion.py
"""

import time

import ensemble_boxes
import numpy as np
import pandas as pd

from gunset.baselines.ensemble.detector import fuse_tables
from gunset.baselines.ensemble.fusion import Fusion
from gunset.core.dataset import CORNERS

IMAGES, MODELS, CLASSES = 5000, 3, ["knife", "pistol"]
PEERS = {
    "wbf": ensemble_boxes.weighted_boxes_fusion,
    "nms": ensemble_boxes.nms,
    "soft-nms": ensemble_boxes.soft_nms,
    "nmw": ensemble_boxes.non_maximum_weighted,
}


def predictions(rng, boxes_each):
    """Return each model's corners, scores and labels by image: noisy views of objects that the models share."""
    centres, halves = rng.uniform(0.25, 0.75, (2, IMAGES, boxes_each, 2))
    objects, labels = np.dstack([centres - halves / 4, centres + halves / 4]), rng.integers(2, size=centres.shape[:2])
    return [
        (objects + rng.uniform(-0.02, 0.02, objects.shape), rng.uniform(0.01, 1, labels.shape), labels)
        for _ in range(MODELS)
    ]


def compare(boxes_each):
    models = predictions(np.random.default_rng(boxes_each), boxes_each)
    files = np.repeat([f"{number}.jpg" for number in range(IMAGES)], boxes_each)
    tables = [
        pd.DataFrame(corners.reshape(-1, 4), columns=CORNERS).assign(
            file=files, label=np.take(CLASSES, labels.ravel()), score=scores.ravel()
        )
        for corners, scores, labels in models
    ]
    lists = [[[model[part][picture] for model in models] for part in range(3)] for picture in range(IMAGES)]
    for method, peer in PEERS.items():
        peer(*lists[0])  # Lets numba compile.
        start = time.process_time()
        theirs = sum(len(peer(*map(list, picture), iou_thr=0.55, weights=[1] * MODELS)[0]) for picture in lists)
        middle = time.process_time()
        ours = len(fuse_tables(tables, CLASSES, Fusion(method=method, weights=(1,) * MODELS)))
        peer_s, our_s = middle - start, time.process_time() - middle
        print(
            f"{boxes_each:3} boxes a model, {method:8} gunset {our_s:5.2f} s, ensemble-boxes {peer_s:5.2f} s: "
            f"{peer_s / our_s:4.1f}x, {ours:,} and {theirs:,} boxes"
        )


if __name__ == "__main__":
    for boxes_each in (3, 20):
        compare(boxes_each)
