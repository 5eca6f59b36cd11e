"""Training a classifier."""

import json
from pathlib import Path

from gunset.baselines.classifier.samples import BACKGROUND, NO_PROPOSALS, TO_SCORE, TO_TRAIN, Samples, write_samples
from gunset.baselines.scheduling import Place
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo.checkpoints import RECORD, WEIGHTS
from gunset.core.checksums import file_sha256
from gunset.core.dataset import Dataset
from gunset.core.devices import follow_training, run_with_torch
from gunset.core.errors import GunsetError
from gunset.core.files import write_atomically


def train_classifier(dataset: Dataset, settings: BaselineSettings, folder: Path, place: Place) -> None:
    """Train on train, choose the checkpoint on val, and leave it in `folder` with the run's record.

    Called again with the same folder, it goes on from the last whole epoch.
    """
    scratch = folder.resolve() / "data"
    if settings.pretrained and settings.model == "vgg-like":
        raise GunsetError("vgg-like has no pretrained weights; train it with --no-pretrained (pretrained: false).")
    if isinstance(rate := settings.options.get("lr0", 1), str) or not 0 < rate <= 1:
        raise GunsetError(f"The option lr0 must be a number above 0 and at most 1, such as 0.002, not {rate}.")
    quotas = {"train": TO_TRAIN, "val": TO_SCORE}
    parts = {split: dataset.select(dataset.is_usable & (dataset.images["split"] == split)) for split in quotas}
    train, val = (
        write_samples(parts[split], settings.imgsz, quota if settings.background else NO_PROPOSALS, scratch / split)
        for split, quota in quotas.items()
    )
    classes = _classes(dataset, train, val, settings.background)
    task = settings.model_copy(update={"device": place.device}), classes, train, val, folder.resolve()
    messages = run_with_torch("gunset.baselines.classifier.fitting:fit", task, folder / "train.log")
    trained = follow_training(settings.title, messages)
    record = {
        "settings": settings.model_dump(),
        "trained_on": {split: len(part) for split, part in parts.items()},
        "trained_on_samples": {"train": len(train.labels), "val": len(val.labels)},
        "weights_sha256": file_sha256(folder / WEIGHTS),
        **trained,
    }
    write_atomically(folder / RECORD, json.dumps(record, indent=2).encode())


def _classes(dataset: Dataset, train: Samples, val: Samples, background: bool) -> list[str]:
    """Return the classes that train has samples of, in the dataset's order, with background last."""
    present = set(train.labels)
    objects = [name for name in dataset.classes if name in present]
    if not set(objects) & set(val.labels):
        raise GunsetError(
            "A classifier needs boxes, or images in class folders, of the same classes in both train and val; "
            "label more images, from more scenes."
        )
    if background and BACKGROUND not in present:
        raise GunsetError("The train split has no region outside its boxes to use as background; add negatives.")
    if not background and len(objects) < 2:
        raise GunsetError(
            f"Train holds only {objects[0]}, so there is nothing to tell apart; "
            "add a class, or tell it from the background with `background: true`."
        )
    return objects + [BACKGROUND] * background
