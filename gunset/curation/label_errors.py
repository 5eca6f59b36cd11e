"""Labels that a model is sure are wrong."""

import numpy as np
import pandas as pd

from gunset.core.boxes import pairwise_iou
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.findings import Finding

_SURE = 0.6
_ELSEWHERE_IOU, _SAME_OBJECT_IOU, _TIGHT_IOU = 0.1, 0.5, 0.6


def find_label_errors(dataset: Dataset, predictions: pd.DataFrame) -> list[Finding]:
    """Report likely missing boxes, wrong classes and loose boxes, worst first. Predictions use the dataset's names."""
    labelled = dataset.boxes_by_file()
    scored = []
    for file, found in predictions[predictions["score"] >= _SURE / 2].groupby("file"):
        boxes = labelled[file]
        overlaps = pairwise_iou(found[CORNERS], [box[2:6] for box in boxes])
        agrees = found["label"].to_numpy()[:, None] == np.array([box.label for box in boxes], dtype=object)
        # A box that the model also finds, well placed and of its class, is not in doubt.
        settled = set(np.flatnonzero(((overlaps >= _TIGHT_IOU) & agrees).any(0)))
        for prediction, overlap in sorted(
            zip(found.itertuples(), overlaps, strict=True), key=lambda pair: -pair[0].score
        ):
            if prediction.score < _SURE:
                break
            place = f"{prediction.x1:.0f}, {prediction.y1:.0f}"
            seen = f"the model sees a {prediction.label} (score {prediction.score:.2f}) at {place}"
            if overlap.max(initial=0) < _ELSEWHERE_IOU:
                scored.append((prediction.score, Finding("missing_box", file, f"{seen}, where there is no box")))
            elif (nearest := overlap.argmax()) not in settled:
                settled.add(nearest)
                box, iou = boxes[nearest], overlap[nearest]
                if box.label != prediction.label and iou >= _SAME_OBJECT_IOU:
                    scored.append(
                        (prediction.score, Finding("wrong_class", file, f"{seen}, which is labelled {box.label}"))
                    )
                elif box.label == prediction.label:
                    message = f"{seen}, and the box overlaps it by only IoU {iou:.2f}"
                    scored.append((prediction.score * (1 - iou), Finding("loose_box", file, message)))
    return [finding for _, finding in sorted(scored, key=lambda pair: -pair[0])]
