"""Training a YOLO baseline, and laying out the images and labels that Ultralytics trains on."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gunset.baselines.scheduling import Place
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo import preparation as prepared
from gunset.baselines.yolo.checkpoints import RECORD, WEIGHTS, Checkpoints
from gunset.baselines.yolo.environment import run_with_ultralytics
from gunset.core.checksums import file_sha256
from gunset.core.dataset import BOX_COLUMNS, CORNERS, Dataset
from gunset.core.devices import follow_training
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.core.files import write_atomically
from gunset.core.images import load_image
from gunset.formats import yolo
from gunset.formats.writing import images_folder, place_images


def train_yolo(dataset: Dataset, settings: BaselineSettings, folder: Path, base: Path, place: Place) -> None:
    """Train on train, choose the checkpoint on val, and leave it in `folder` with the run's record.

    Called again with the same folder, it goes on from the last whole epoch. A model file is sought from `base`.
    """
    dataset = dataset.boxed()
    dataset = dataset.select(dataset.images["split"].isin(["train", "val"]))
    sizes = {str(split): len(part) for split, part in dataset.by_split().items() if len(part.boxes)}
    if len(sizes) < 2:
        raise GunsetError("Training needs boxes in both train and val; label more images, from more scenes.")
    written = lay_out(dataset, settings, folder / "data").images["split"].value_counts().to_dict()
    start = (base / settings.model).resolve()
    located = settings.model_copy(update={"model": str(start)}) if start.is_file() else settings
    messages = run_with_ultralytics(
        "gunset.baselines.yolo.fitting:train",
        (located, Checkpoints(folder.resolve(), written), place),
        folder / "train.log",
    )
    trained = follow_training(settings.title, messages)
    batch = trained.pop("batch", settings.batch)  # Ultralytics halves one that does not fit.
    record = {
        "settings": settings.model_dump(mode="json") | {"model": Path(settings.model).name, "batch": batch},
        "trained_on": sizes,
        "weights_sha256": file_sha256(folder / WEIGHTS),
        **trained,
    }
    write_atomically(folder / RECORD, json.dumps(record, indent=2).encode())


class _Order(NamedTuple):
    path: str
    size: tuple[int, int]
    boxes: list[tuple[str, list[float]]]
    targets: list[str]  # The image itself, then any augmented copies.
    side_px: int
    preparation: prepared.Preparation


def lay_out(dataset: Dataset, settings: BaselineSettings, folder: Path) -> Dataset:
    """Write the dataset as YOLO, prepared and augmented as the settings say, and return what was written."""
    folder = folder.resolve()  # A cluster's workers have another current folder.
    shutil.rmtree(folder, ignore_errors=True)
    if settings.equalise or settings.letterbox or settings.augment:
        placed = _prepare(dataset, settings, folder)
    else:
        # Ultralytics swaps in its own version of a JPEG that it dislikes, so it gets links and never the originals.
        placed = place_images(dataset, folder, [images_folder(name) for name in dataset.images["split"]], how="link")
    yolo.write(replace(placed, boxes=placed.boxes[list(BOX_COLUMNS)]), folder)  # Boxes, with no outlines.
    return placed


def _prepare(dataset: Dataset, settings: BaselineSettings, folder: Path) -> Dataset:
    preparation, by_file = prepared.Preparation(settings.equalise, settings.letterbox), dataset.boxes_by_file()
    orders, files = [], []
    for number, image in enumerate(dataset.images.itertuples()):
        copies = len(prepared.augmentations(1, 1)) if settings.augment and image.split == "train" else 0
        files.append([f"{images_folder(image.split)}/{number}-{copy}.jpg" for copy in range(1 + copies)])
        boxes = [(box.label, [box.x1, box.y1, box.x2, box.y2]) for box in by_file[image.file]]
        targets = [str(folder / file) for file in files[-1]]
        orders.append(_Order(image.path, (image.width, image.height), boxes, targets, settings.imgsz, preparation))
    for split in dataset.images["split"].unique():
        (folder / images_folder(split)).mkdir(parents=True)
    images, rows = [], []
    written = map_items(_write_copies, orders, "Preparing images")
    for split, names, ((height, width), copies_boxes) in zip(dataset.images["split"], files, written, strict=True):
        for file, own in zip(names, copies_boxes, strict=True):
            images.append({"file": file, "split": split, "width": width, "height": height, "status": "labelled"})
            rows += [{"file": file} | row for row in own]
    return Dataset.from_rows(images, rows, dataset.classes)


def _write_copies(order: _Order) -> tuple[tuple[int, ...], list[list[dict[str, Any]]]]:
    """Write an image and its copies, and return their height and width, and the boxes of each."""
    original = load_image(order.path, min_side_px=order.side_px)
    image = prepared.shrink_and_equalise(original, order.side_px, order.preparation)
    scale, margins = np.divide(image.shape[1::-1], order.size), (0, 0)
    if order.preparation.letterbox:
        canvas = np.zeros((order.side_px, order.side_px, 3), np.uint8)
        image, margins = canvas, prepared.centre_on(canvas, image)
    boxes = [(label, np.multiply(box, np.tile(scale, 2)) + margins * 2) for label, box in order.boxes]
    height, width = image.shape[:2]
    copies = []
    for target, matrix in zip(order.targets, [np.eye(3), *prepared.augmentations(width, height)], strict=False):
        Image.fromarray(prepared.move_image(image, matrix)).save(target, quality=95, subsampling=0)
        moved = [(label, prepared.move_box(box, matrix, width, height)) for label, box in boxes]
        copies.append([dict(zip(CORNERS, box, strict=True), label=label) for label, box in moved if box is not None])
    return (height, width), copies
