"""Invented images' boxes and a detector's guesses at them, and pycocotools' scores for both."""

import numpy as np
import pandas as pd
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gunset.core.dataset import CORNERS, Dataset

COLUMNS = ["file", "label", *CORNERS, "score"]


def dataset_of(boxes, files=None, classes=("gun", "knife"), **columns):
    """Return 640×480 images holding boxes of (file, label, x1, y1, x2, y2[, flag])."""
    rows = [dict(zip(COLUMNS[:6], box, strict=False)) | dict.fromkeys(box[6:], True) for box in boxes]
    files = files or list(dict.fromkeys(box[0] for box in boxes))
    images = [{"file": file, "width": 640, "height": 480, "status": "labelled"} for file in files]
    return Dataset.from_rows(images, rows, classes).assign(**columns)


def guesses_of(rows):
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:], float))


def random_scene(seed, pictures=40, strays=4):
    """Return a dataset and guesses, with crowds, tied scores, a class never present and one never guessed."""
    rng = np.random.default_rng(seed)

    def corners():
        start = rng.uniform(0, 300, 2)
        return np.r_[start, start + rng.choice([12, 50, 140]) * rng.uniform(0.6, 1.2, 2)].round(2)

    files, boxes, guesses = [f"{number}.jpg" for number in range(pictures)], [], []
    for file in files:
        for _ in range(rng.integers(4)):
            label, box = str(rng.choice(["gun", "knife", "missed"])), corners()
            boxes.append((file, label, *box, *["crowd"] * (rng.random() < 0.1)))
            for _ in range(rng.integers(3) * (label != "missed")):
                near = box + rng.normal(0, 0.07, 4) * np.tile(box[2:] - box[:2], 2)
                guesses.append((file, label, *near, round(rng.uniform(0.2, 1), 2)))
        for label in rng.choice(["gun", "knife", "absent"], rng.integers(strays)):
            guesses.append((file, str(label), *corners(), round(rng.uniform(0, 0.8), 2)))
    return dataset_of(boxes, files, ["gun", "knife", "missed", "absent"]), guesses_of(guesses)


def pycocotools_run(dataset, guesses):
    ids = {file: number for number, file in enumerate(dataset.images["file"], start=1)}

    def entry(box):
        return {
            "image_id": ids[box.file],
            "category_id": dataset.classes.index(box.label) + 1,
            "bbox": [box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1],
        }

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": number} for number in ids.values()],
        "categories": [{"id": number + 1} for number in range(len(dataset.classes))],
        "annotations": [
            entry(box) | {"id": number, "iscrowd": int(box.crowd), "area": (box.x2 - box.x1) * (box.y2 - box.y1)}
            for number, box in enumerate(dataset.boxes.itertuples(), start=1)
        ],
    }
    truth.createIndex()
    results = [entry(box) | {"score": box.score} for box in guesses.itertuples()]
    # loadRes cannot take an empty list.
    run = COCOeval(truth, truth.loadRes(results) if results else COCO(), "bbox")
    run.evaluate()
    run.accumulate()
    run.summarize()
    return run
