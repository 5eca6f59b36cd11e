"""Training a YOLO baseline."""

import json
from pathlib import Path

from gunset.baselines.scheduling import Place
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo.checkpoints import RECORD, WEIGHTS, Checkpoints
from gunset.baselines.yolo.environment import run_with_ultralytics
from gunset.baselines.yolo.training_data import lay_out
from gunset.core.checksums import file_sha256
from gunset.core.dataset import Dataset
from gunset.core.devices import follow_training
from gunset.core.errors import GunsetError
from gunset.core.files import write_atomically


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
