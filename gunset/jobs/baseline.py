"""Training a baseline and scoring it."""

from pathlib import Path
from typing import Any

from gunset.baselines.distortions import CONDITIONS
from gunset.baselines.prediction import predict
from gunset.baselines.scoring import score_conditions
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.training import WEIGHTS, train_yolo
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.splits.placement import with_val


def train_baseline(dataset: Dataset, settings: BaselineSettings, folder: Path, base: Path = Path()) -> dict[str, Any]:
    if not (dataset.images["split"] == "train").any():
        raise GunsetError("A baseline needs a train split; set ratios in place of folds, or remove the baselines.")
    return train_yolo(with_val(dataset.boxed(), settings.seed), settings, folder, base)


def score_baseline(dataset: Dataset, folder: Path) -> dict[str, Any]:
    """Return scores under the 17 conditions, on test or, if there is none, on val."""
    parts = dataset.boxed().by_split()
    split = "test" if "test" in parts else "val"
    predictions = predict(folder / WEIGHTS, parts[split], CONDITIONS)
    return {
        "split": split,
        "pictures": len(parts[split]),
        "reference_px": predictions.reference_px,
        "conditions": score_conditions(parts[split], predictions.boxes),
    }
