"""Giving every image its split."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gunset.core.dataset import Dataset, in_split_order
from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.core.results import Part
from gunset.splits.divergence import compare_parts, count_objects, find_obstacles
from gunset.splits.folds import PAPER_FOLDS, split_by_folds
from gunset.splits.search import Groups, balance, deal
from gunset.splits.settings import SplitSettings


class Split(NamedTuple):
    """An image that was held out has no split, and a finding. `folds` is the paper's table, for that method."""

    dataset: Dataset
    table: list[Part]
    findings: list[Finding]
    folds: list[Part] | None = None


def split_dataset(
    dataset: Dataset,
    settings: SplitSettings,
    *,
    siblings: pd.Series | None = None,
    augmented: pd.Series | None = None,
    previous: pd.Series | None = None,
    pinned: pd.Series | None = None,
    inherited: pd.Series | None = None,
    private: pd.Series | None = None,
) -> Split:
    """Place whole groups. Each optional series has a value for each image.

    `siblings` names each set of versions by its most original file, and any split but train keeps only that one.
    `augmented` images are scored only where there are too few originals.
    `previous` is the split that an image already has, and never loses.
    `pinned` is the split that its source demands, which it gets unless that would leak into older images.
    `inherited` is the split that its relatives had before they left, which it gets on the same terms.
    `private` images are spread evenly, so that a release without them still has every split.
    """
    nothing = pd.Series([None] * len(dataset), dtype=object)
    previous, pinned, inherited = (
        nothing if each is None else each.astype(object) for each in (previous, pinned, inherited)
    )
    if settings.method == "folds":
        splits, folds, findings = split_by_folds(dataset, settings.folds or PAPER_FOLDS)
        if ((demanded := previous.fillna(pinned)).notna() & (demanded != splits)).any():
            raise GunsetError("The folds method cannot keep images where they are; use --resplit, and pin no source.")
        placed = dataset.assign(split=splits)
        return Split(placed, compare_parts(placed), findings, folds)

    files = dataset.images["file"]
    fixed, held_out, findings = _fixed_splits(dataset, previous, pinned, inherited)
    spare = _spare_siblings(dataset, files if siblings is None else siblings, previous, held_out)
    shares, unscored = settings.shares(), spare
    if augmented is not None and _has_originals_to_score(dataset, ~spare & ~held_out, augmented, shares):
        groups = dataset.images["group"]
        is_free = fixed.isna().groupby(groups).transform("all") & ~held_out
        fixed = fixed.mask(is_free & (augmented | spare).groupby(groups).transform("all"), "train")
        unscored = spare | augmented
    splits = _search(dataset, ~spare & ~held_out, fixed, shares, settings, private)
    splits = fixed.fillna(splits).where(~held_out, None)

    thinned = unscored & (splits != "train") & splits.notna() & previous.isna() & pinned.isna()
    findings += [
        Finding("spare_sibling", file, f"is an augmented or further version of an image in {split}, which scores one")
        for file, split in zip(files[thinned], splits[thinned], strict=True)
    ]
    placed = dataset.assign(split=splits.where(~thinned, None))
    findings += find_obstacles(placed, shares) if settings.method == "balanced" else []
    return Split(placed, compare_parts(placed), findings)


def _has_originals_to_score(
    dataset: Dataset, counted: pd.Series, augmented: pd.Series, shares: dict[str, float]
) -> bool:
    originals = dataset.images["group"][counted & ~augmented]
    is_enough = len(originals) >= (1 - shares.get("train", 0)) * counted.sum() and originals.nunique() >= len(shares)
    return bool(is_enough and augmented.any() and "train" in shares)


def _fixed_splits(
    dataset: Dataset, previous: pd.Series, pinned: pd.Series, inherited: pd.Series
) -> tuple[pd.Series, pd.Series, list[Finding]]:
    """Return the splits that are not ours to choose, and the newcomers that would carry a leak."""
    groups = dataset.images["group"]
    demanded = previous.fillna(pinned).fillna(inherited)
    if demanded.isna().all():
        return demanded, demanded.notna(), []
    contested = demanded.groupby(groups).transform("nunique") > 1
    has_old = previous.notna().groupby(groups).transform("any")
    held_out = contested & previous.isna() & (pinned.isna() | has_old)
    # What is pinned to one split while its relatives have left another would leak as soon as they return.
    held_out |= previous.isna() & pinned.notna() & inherited.notna() & (pinned != inherited)
    involved = held_out.groupby(groups).transform("any")
    claims = pd.concat([demanded[involved], inherited[involved]]).dropna()
    reached = claims.groupby(groups[claims.index].to_numpy()).unique()
    findings = [
        Finding("links_splits", file, f"its group {group} reaches into {' and '.join(in_split_order(reached[group]))}")
        for file, group in zip(dataset.images["file"][held_out], groups[held_out], strict=True)
    ]
    return demanded.where(~held_out, None), held_out, findings


def _spare_siblings(dataset: Dataset, siblings: pd.Series, previous: pd.Series, held_out: pd.Series) -> pd.Series:
    repeated = siblings.duplicated(keep=False)
    files, ranks = dataset.images["file"], {"held_out": held_out, "new": previous.isna(), "waiting": ~dataset.is_usable}
    rank = pd.DataFrame(ranks | {"edited": files != siblings, "file": files})[repeated]
    order = rank.sort_values(list(rank.columns)).index
    return siblings[order].duplicated().reindex(siblings.index, fill_value=False)


def _search(
    dataset: Dataset,
    counted: pd.Series,
    fixed: pd.Series,
    shares: dict[str, float],
    settings: SplitSettings,
    private: pd.Series | None,
) -> pd.Series:
    images = dataset.images
    # Sorted codes make the result the same in whatever order the images came.
    codes, names = pd.factorize(images["group"], sort=True)
    splits = [*shares, *sorted(set(fixed.dropna()) - set(shares))]
    placed = np.full(len(names), -1)
    np.maximum.at(placed, codes, pd.Index(splits, dtype=object).get_indexer(fixed))
    if len(names) < len(shares) and fixed.isna().all():
        raise GunsetError(
            f"The {len(dataset):,} images form only {len(names)} groups, too few for {len(shares)} splits, "
            "and a group is never cut; add other scenes, or group by video or day if one camera saw them all."
        )

    def tally(mask: Any) -> np.ndarray:
        return np.bincount(codes[np.asarray(mask & counted)], minlength=len(names))

    sizes = tally(counted)
    wanted, rng = np.array([shares.get(split, 0) for split in splits]), np.random.default_rng(settings.seed)
    if settings.method == "random":
        placed = deal(sizes, wanted, placed, rng)
    else:
        sources = sorted(images["source"].dropna().unique())
        tallies = [tally(images["status"] == "negative"), tally(~dataset.is_usable)]
        tallies += [tally(images["source"] == source) for source in sources] if len(sources) > 1 else []
        tallies += [tally(private)] if private is not None and private.any() else []
        objects = count_objects(dataset, np.where(counted, codes, -1), len(names))
        placed = balance(Groups(sizes, objects, np.column_stack(tallies)), wanted, placed, rng)
    return pd.Series(np.array(splits, dtype=object)[placed[codes]], dtype=object)


def with_val(dataset: Dataset, seed: int) -> Dataset:
    """Return the dataset with a val split, carved from train's groups if it has none."""
    splits = dataset.images["split"]
    if (splits == "val").any():
        return dataset
    in_train = (splits == "train").to_numpy()
    carved = split_dataset(dataset.select(in_train), SplitSettings(ratios=(90, 10, 0), seed=seed)).dataset
    splits = splits.copy()
    splits[in_train] = carved.images["split"].to_numpy()
    return dataset.assign(split=splits)
