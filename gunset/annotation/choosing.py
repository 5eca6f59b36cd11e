"""Which images are worth an annotator's time first, and which boxes they start from."""

from collections.abc import Mapping, Sequence

import pandas as pd

from gunset.annotation.regions import Region
from gunset.core.class_names import class_key, match_classes
from gunset.core.dataset import CORNERS
from gunset.core.errors import GunsetError, suggest
from gunset.core.results import Keyword


def order_by_variety(images: pd.DataFrame, covered: pd.Series) -> list[str]:
    """Return files so that each comes from the group with the fewest so far. `covered` counts each group's start."""
    images = images.sort_values("sha256")  # As good as a shuffle, so that a video's first frames are not favoured.
    turn = images.groupby("group").cumcount() + images["group"].map(covered).fillna(0)
    return images.assign(turn=turn).sort_values("turn", kind="stable")["file"].tolist()


def order_by_priority(images: pd.DataFrame, priority: pd.Series) -> list[str]:
    """Return files, highest priority first, but each group's second after every group's first: it teaches less."""
    images = images.assign(priority=images["file"].map(priority).fillna(0))
    images = images.sort_values(["priority", "sha256"], ascending=False)
    return images.assign(turn=images.groupby("group").cumcount()).sort_values("turn", kind="stable")["file"].tolist()


def doubt_by_file(predictions: pd.DataFrame) -> pd.Series:
    """Return how near each image's most doubtful box is to an even chance, from 0 to 1."""
    return (1 - (2 * predictions["score"] - 1).abs()).groupby(predictions["file"]).max()


def spread_evenly(count: int, share: float) -> list[bool]:
    """Choose a share of places at even steps, so that agreement is known early and all through a batch."""
    chosen = max(round(count * share), share > 0)
    return [place * chosen % count < chosen for place in range(count)]


def map_model_classes(
    detected: Sequence[str], class_map: Mapping[str, str] | None, ours: Mapping[str, str | None]
) -> dict[str, str]:
    """Return our class for each of the model's that has one. `ours` gives classes by `class_key`."""
    classes = list(dict.fromkeys(filter(None, ours.values())))
    theirs = {class_key(name): name for name in detected}
    for name, target in (class_map or {}).items():
        if class_key(name) not in theirs:
            raise GunsetError(f"The model does not detect '{name}'; {suggest(name, detected)}")
        if not ours.get(class_key(target)):
            raise GunsetError(f"The form has no label '{target}'; {suggest(target, classes)}")
    wanted = [theirs[class_key(name)] for name in class_map] if class_map else detected
    return match_classes(wanted, classes, class_map or {}, "The model detects", aliases=ours, option="--class-map")


def suggestions_by_file(predictions: pd.DataFrame, author: str) -> dict[str, list[Region]]:
    found: dict[str, list[Region]] = {}
    for file, label, x1, y1, x2, y2 in predictions[["file", "label", *CORNERS]].itertuples(index=False, name=None):
        if x1 < x2 and y1 < y2:
            found.setdefault(file, []).append(Region(label, x1, y1, x2, y2, author=author, suggested=True))
    return found


def rank_keywords(negatives: pd.DataFrame, alarmed: pd.Series) -> list[Keyword]:
    """Rank the words that found these negatives by how surely they fool the model. A folder stands in for none."""
    from scipy.stats import binomtest

    words = [
        tags.split("|") if tags else [file.rpartition("/")[0]]
        for file, tags in zip(negatives["file"], negatives["tags"], strict=True)
    ]
    table = negatives.assign(keyword=words, alarm=alarmed).explode("keyword").groupby("keyword")["alarm"]
    rows: list[Keyword] = [
        {"keyword": keyword, "false_alarms": int(alarms), "negatives": int(count), "rate": float(alarms / count)}
        for keyword, alarms, count in table.agg(["sum", "count"]).itertuples()
        if alarms
    ]
    # By the rate's lower bound, or one alarm in one image would outrank ninety in a hundred.
    return sorted(rows, key=lambda r: -binomtest(r["false_alarms"], r["negatives"]).proportion_ci(method="wilson").low)
