"""The runs of a baseline: one for each seed and fold."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gunset.baselines.settings import BaselineSettings, Method, joint_suite
from gunset.core.checksums import file_sha256
from gunset.core.class_names import class_key
from gunset.core.dataset import Dataset, in_split_order
from gunset.core.errors import GunsetError, suggest
from gunset.splits.placement import with_val


class Run(NamedTuple):
    """The images of `held_out` are scored, and nothing is learnt from them."""

    part: str  # What tells it from the baseline's other runs, if there are any.
    settings: BaselineSettings
    held_out: str
    method: Method | None = None  # A fusion has this and `members`, and its first member's settings.
    members: tuple["Run", ...] = ()

    @property
    def role(self) -> str:
        return self.method or self.settings.title

    @property
    def name(self) -> str:
        return f"{self.role} {self.part}".strip()

    def recipe(self, base: Path) -> tuple[str | None, dict[str, Any]]:
        """Return what shapes its weights, data aside: the checksum of any file that it starts from, and settings."""
        start = base / self.settings.model
        return file_sha256(start) if start.is_file() else None, self.settings.of_training()

    def arrange(self, dataset: Dataset) -> Dataset:
        """Return the dataset as this run sees it. Where val is missing or held out, train's groups make one."""
        splits = dataset.images["split"]
        if self.held_out != "test":
            others = splits.mask(splits.isin(_folds(dataset)), "train")
            dataset = dataset.assign(split=others.mask(splits == self.held_out, "test"))
        # Every run gets the same val, or a fusion would be tuned on what some member has learnt from.
        dataset = with_val(_learnable(dataset, self.settings), seed=0)
        if not self.settings.negatives:
            dataset = dataset.select((dataset.images["status"] != "negative") | (dataset.images["split"] != "train"))
        return without_classes(dataset, self.settings.without)


def plan_runs(dataset: Dataset, settings: BaselineSettings) -> list[Run]:
    if unknown := [name for name in settings.without if class_key(name) not in map(class_key, dataset.classes)]:
        raise GunsetError(f"There is no class '{unknown[0]}' to leave out; {suggest(unknown[0], dataset.classes)}")
    dataset = _learnable(dataset, settings)
    if not len(dataset):
        raise GunsetError(
            "Training needs images that are fully labelled with boxes; run 'gunset audit' to see what is lacking."
        )
    splits, folds = set(dataset.images["split"]), _folds(dataset)
    held_out = [name for name in ("test", "val") if name in splits][:1] if "train" in splits else folds
    if not held_out:
        raise GunsetError("A baseline needs train and test images, or folds; split the dataset first.")
    runs = []
    for split in held_out:
        for seed in range(settings.seed, settings.seed + settings.seeds):
            part = [split] * (split in folds) + [f"seed{seed}"] * (settings.seeds > 1)
            runs.append(Run("-".join(part), settings.model_copy(update={"seed": seed}), split))
    return runs


def with_controls(baselines: Sequence[BaselineSettings]) -> list[list[BaselineSettings]]:
    """Return each baseline and, after one with `train_under`, its control: the same without the distortions.

    Another baseline that is the same serves as the control, and is then scored under that suite too.
    """
    groups = [[each] for each in baselines]
    for own, baseline in zip(groups, baselines, strict=True):
        if baseline.train_under == "none":
            continue
        control = baseline.model_copy(update={"train_under": "none", "suite": baseline.scored_under})
        present = [(group, at, each) for group in groups for at, each in enumerate(group)]
        for group, at, each in present:
            if each.of_training() == control.of_training() and each.seeds >= control.seeds:
                group[at] = each.model_copy(update={"suite": joint_suite(each.suite, control.suite)})
                break
        else:
            stem, taken = baseline.title.partition(" under ")[0], {each.title.casefold() for *_, each in present}
            names = (f"{stem} undistorted{f' ({number})' * (number > 1)}" for number in count(1))
            own.append(control.model_copy(update={"name": next(n for n in names if n.casefold() not in taken)}))
    return groups


def without_classes(dataset: Dataset, names: tuple[str, ...]) -> Dataset:
    if not names:
        return dataset
    kept = [name for name in dataset.classes if class_key(name) not in map(class_key, names)]
    dataset = dataset.select(dataset.images["label"].isna() | dataset.images["label"].isin(kept))
    return replace(dataset, boxes=dataset.boxes[dataset.boxes["label"].isin(kept)], classes=kept)


def distinct(names: list[str]) -> list[str]:
    """Return the names, with a number after each that an earlier one already has."""
    repeats = pd.Series(names).groupby(names).cumcount()
    return [f"{name} ({repeat + 1})" if repeat else name for name, repeat in zip(names, repeats, strict=True)]


def _learnable(dataset: Dataset, settings: BaselineSettings) -> Dataset:
    return dataset.boxed() if settings.detects else dataset.usable()


def _folds(dataset: Dataset) -> list[str]:
    return in_split_order(name for name in dataset.images["split"].dropna().unique() if name.startswith("fold"))
