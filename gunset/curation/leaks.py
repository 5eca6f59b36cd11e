"""Which images leak from one split into another, the best evidence for each, and what must go to end it."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping

import pandas as pd

from gunset.core.dataset import Dataset

RELATIONS = {
    "cluster": "is a copy of",
    "siblings": "is another version of",
    "series": "is from the same video as",
    "group": "shares a scene or video with",
}
_RANKS = {"test": 0, "val": 1, "train": 3}  # Which split keeps a group. Any other, such as a fold, is 2.
_LEAST_OF_TRAIN = 0.25  # Of each class's images. A test set is not worth keeping at a higher price.


def find_leaked(images: pd.DataFrame) -> pd.Series:
    """Return which images outside train have a group that reaches into another split."""
    splits = images["split"]
    return (splits.groupby(images["group"]).transform("nunique") > 1) & splits.notna() & (splits != "train")


def rank_of_splits(splits: pd.Series) -> pd.Series:
    return splits.map(lambda split: _RANKS.get(split, 2) if split else len(_RANKS) + 1).astype(int)


def keep_each_group_in_one_split(dataset: Dataset) -> tuple[pd.Series, pd.Series]:
    """Return the split that each image's group ends in, and the images that must leave for lying in another.

    A group stays in test, or else val. Where that would cost the other split too much, all of it moves to that one.
    """
    images = dataset.images
    splits, leaving = images["split"].copy(), pd.Series(False, images.index)
    contested = images[splits.notna() & (splits.groupby(images["group"]).transform("nunique") > 1)]
    if contested.empty:
        return splits, leaving
    boxed = dataset.boxes.drop_duplicates(["file", "label"]).groupby("file")["label"].agg(list).to_dict()
    holds = [
        [(split, name) for name in {None, label, *(boxed.get(file, ()) if split == "train" else ())}]
        for file, split, label in zip(
            images["file"], splits, images["label"].where(splits == "train", None), strict=True
        )
    ]
    spare = Counter(key for keys in holds for key in keys)
    for key, count in spare.items():
        spare[key] = int(count * (1 - _LEAST_OF_TRAIN)) if key[0] == "train" else count - 1
    ordered = contested.assign(rank=rank_of_splits(contested["split"])).sort_values(["rank", "split"])
    groups = [(own.index, own["split"].to_numpy()) for _, own in ordered.groupby("group")]
    for rows, own in sorted(groups, key=lambda group: -(group[1] == group[1][0]).mean()):
        cost = Counter(key for row in rows[own != own[0]] for key in holds[row])
        if cost <= spare:
            spare -= cost
            leaving[rows[own != own[0]]] = True
        splits[rows] = own[0] if leaving[rows].any() else own[-1]
    return splits, leaving


def find_partners(
    table: pd.DataFrame, asked: pd.Series, relations: Mapping[str, str] = RELATIONS, towards: pd.Series | None = None
) -> list[tuple[str, str, str]]:
    """Return (file, partner, message) for each `asked` row that has a relative on another `side`, closest first.

    `towards` is the side on which to seek each row's partner. By default any will do, and train is best.
    """
    table = table.assign(towards=towards)
    table = table[table["side"].notna() & (table.groupby("group")["side"].transform("nunique") > 1)].sort_values("file")
    pending = table[asked[table.index]]
    partners = []
    for column, relation in relations.items():
        names: dict[str, dict[str, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
        for key, side, file in sorted(
            table[[column, "side", "file"]].dropna().itertuples(index=False), key=lambda row: _name(row[2])
        ):
            names[key][side].append((_name(file), file))
        found = []
        for key, side, file, wanted in pending[[column, "side", "file", "towards"]].itertuples(index=False):
            sides = names[key].keys() & {wanted} if wanted else names[key].keys() - {side}
            if others := sorted(sides, key=lambda other: (other != "train", other)):
                # Frames are named in order, so the nearest name is the likeliest to look the same.
                candidates = names[key][others[0]]
                partner = candidates[min(bisect_left(candidates, (_name(file),)), len(candidates) - 1)][1]
                partners.append((file, partner, f"{relation} {partner}, in {others[0]}"))
                found.append(file)
        pending = pending[~pending["file"].isin(found)]
    return partners


def _name(file: str) -> str:
    return file.rpartition("/")[2]
