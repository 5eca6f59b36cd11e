"""Training a baseline and scoring it: what `train`, `evaluate` and `build` share."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gunset.baselines.assessment import assess
from gunset.baselines.checkpoints import WEIGHTS
from gunset.baselines.counts import best_threshold
from gunset.baselines.distortions import SUITES
from gunset.baselines.matching import Matcher
from gunset.baselines.prediction import Predictions, predict
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.views import load_views, shots_of
from gunset.core.boxes import areas
from gunset.core.cache import Cache
from gunset.core.dataset import CORNERS, Dataset, in_split_order
from gunset.core.errors import GunsetError, suggest
from gunset.formats.split_names import split_of_name
from gunset.splits.groups import find_leaked
from gunset.splits.placement import with_val

# bfloat16 changes the fate of an odd box, so it is used only where one box moves AP by less than this.
_MOST_AP_OF_ONE_BOX = 0.003


class Run(NamedTuple):
    """One seed and fold of a baseline. The pictures of `held_out` are scored, and nothing is learnt from them."""

    part: str  # What tells it from the baseline's other runs, if there are any.
    settings: BaselineSettings
    held_out: str

    def names(self) -> dict[str, str]:
        return {"name": f"{self.settings.title} {self.part}".strip(), "family": self.settings.title}

    def arrange(self, dataset: Dataset) -> Dataset:
        """Return the dataset as train, val and test. Where val is missing or held out, train's groups make one."""
        splits = dataset.images["split"]
        if self.held_out != "test":
            others = splits.mask(splits.isin(_folds(dataset)), "train")
            dataset = dataset.assign(split=others.mask(splits == self.held_out, "test"))
        return with_val(dataset.boxed(), self.settings.seed)


def plan_runs(dataset: Dataset, settings: BaselineSettings) -> list[Run]:
    dataset = dataset.boxed()
    splits, folds = set(dataset.images["split"]), _folds(dataset)
    held_out = [name for name in ("test", "val") if name in splits][:1] if "train" in splits else folds
    if not held_out:
        raise GunsetError("A baseline needs train and test pictures, or folds; split the dataset first.")
    runs = []
    for split in held_out:
        for seed in range(settings.seed, settings.seed + settings.seeds):
            part = [split] * (split in folds) + [f"seed{seed}"] * (settings.seeds > 1)
            runs.append(Run("-".join(part), settings.model_copy(update={"seed": seed}), split))
    return runs


def score_run(dataset: Dataset, run: Run, folder: Path, reference_px: int, cache: Cache | None) -> dict[str, Any]:
    detect = partial(predict, folder / WEIGHTS, reference_px=reference_px, device=run.settings.device, cache=cache)
    scores = score_model(run.arrange(dataset), "test", detect, SUITES[run.settings.suite])
    return scores | {"split": run.held_out}


def score_model(
    dataset: Dataset,
    split: str | None,
    detect: Callable[..., Predictions],
    conditions: Sequence[str],
) -> dict[str, Any]:
    """Return a model's scores on a split, or on the pictures in none, with a threshold chosen on val.

    `detect` gets pictures, the conditions that are wanted of each file, and `rough`, as `predict` does.
    """
    images, usable = dataset.images, dataset.images["file"].isin(dataset.boxed().images["file"])
    in_split = images["split"].isna() if split is None else images["split"] == split
    # A val picture of a scored group would let that group choose its own threshold.
    in_val = usable & (images["split"] == "val") & ~images["group"].isin(images["group"][in_split])
    scored, val = dataset.select(usable & in_split), dataset.select(in_val)
    wanted = dict.fromkeys(val.images["file"], ("clean",)) | dict.fromkeys(scored.images["file"], conditions)
    counts = scored.boxes["label"].value_counts()
    rough = bool(len(counts) and 1 / (counts.min() * len(counts)) <= _MOST_AP_OF_ONE_BOX)
    found = detect(dataset.select((usable & in_split) | in_val), wanted, rough=rough)
    leaked = find_leaked(images.assign(split=images["split"].mask(in_split, "scored")))
    scores = assess(
        scored,
        found.boxes,
        threshold=best_threshold(Matcher(val, found.boxes["clean"])),
        leaked=leaked[usable & in_split],
    )
    unknown = [name for name in scored.boxes["label"].unique() if name not in found.classes]
    return {"split": split, "reference_px": found.reference_px, **found.facts, "unknown_classes": unknown, **scores}


def condition_samples(dataset: Dataset, runs: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Return one of the dataset's pictures under each condition that the runs were scored in, for a report."""
    conditions = list(dict.fromkeys(name for run in runs for name in run["conditions"]))
    dataset = dataset.select(dataset.images["path"].notna() & dataset.is_usable)
    if len(conditions) < 2 or dataset.boxes.empty:
        return {}
    # A box of a tenth of the picture shows both the object and its surroundings.
    sizes = dataset.images.set_index("file").loc[dataset.boxes["file"], ["width", "height"]].prod(axis=1)
    file = dataset.boxes["file"].iloc[np.abs(areas(dataset.boxes[CORNERS]) / sizes.to_numpy() - 0.1).argmin()]
    (shot,) = shots_of(dataset.select(dataset.images["file"] == file), conditions)
    return dict(zip(conditions, load_views(shot, runs[0]["reference_px"], runs[0]["reference_px"]), strict=True))


def choose_split(parts: Mapping[str | None, Dataset], asked: str) -> str:
    name = asked if asked in parts else split_of_name(asked)
    if name is None or name not in parts:
        names = [name for name in parts if name]
        raise GunsetError(
            f"This dataset has no {asked} pictures; {suggest(asked, names) if names else 'leave out --split.'}"
        )
    return name


def distinct(names: Sequence[str]) -> list[str]:
    """Return the names, with a number after each that an earlier one already has."""
    repeats = pd.Series(names).groupby(list(names)).cumcount()
    return [f"{name} ({repeat + 1})" if repeat else name for name, repeat in zip(names, repeats, strict=True)]


def _folds(dataset: Dataset) -> list[str]:
    return in_split_order(name for name in dataset.images["split"].dropna().unique() if name.startswith("fold"))
