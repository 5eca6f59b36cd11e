"""Which images leak from one split into another, and the best evidence for each."""

from bisect import bisect_left
from collections import defaultdict

import pandas as pd

_RELATIONS = {"cluster": "is a copy of", "siblings": "is another version of", "group": "shares a scene or video with"}


def find_leaked(images: pd.DataFrame) -> pd.Series:
    """Return which images outside train have a group that reaches into another split."""
    splits = images["split"]
    return (splits.groupby(images["group"]).transform("nunique") > 1) & splits.notna() & (splits != "train")


def find_partners(table: pd.DataFrame, asked: pd.Series) -> list[tuple[str, str, str]]:
    """Return (file, partner, message) for each `asked` row that has a relative on another `side`, closest first."""
    table = table[table["side"].notna() & (table.groupby("group")["side"].transform("nunique") > 1)].sort_values("file")
    pending = table[asked[table.index]]
    partners = []
    for column, relation in _RELATIONS.items():
        names: dict[str, dict[str, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
        for key, side, file in sorted(
            table[[column, "side", "file"]].itertuples(index=False), key=lambda row: _name(row[2])
        ):
            names[key][side].append((_name(file), file))
        found = []
        for key, side, file in pending[[column, "side", "file"]].itertuples(index=False):
            if others := sorted(names[key].keys() - {side}, key=lambda other: (other != "train", other)):
                # Frames are named in order, so the nearest name is the likeliest to look the same.
                candidates = names[key][others[0]]
                partner = candidates[min(bisect_left(candidates, (_name(file),)), len(candidates) - 1)][1]
                partners.append((file, partner, f"{relation} {partner}, in {others[0]}"))
                found.append(file)
        pending = pending[~pending["file"].isin(found)]
    return partners


def _name(file: str) -> str:
    return file.rpartition("/")[2]
