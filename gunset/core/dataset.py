"""The value that every stage takes or returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gunset.core.findings import Finding

CORNERS = ["x1", "y1", "x2", "y2"]
_SPLIT_ORDER = {"train": 0, "val": 1, "test": 2}

# Each column's type and default. Text is kept as Python objects so that a missing value is None, not NaN.
IMAGE_COLUMNS: dict[str, tuple[type, Any]] = {
    "file": (object, None),
    "path": (object, None),
    "width": (int, 0),
    "height": (int, 0),
    "split": (object, None),
    "group": (object, None),
    "status": (object, "unlabelled"),
    "label": (object, None),
    "complete": (bool, True),
    "source": (object, None),
    "source_id": (object, None),
    "url": (object, None),
    "page": (object, None),
    "licence": (object, None),
    "author": (object, None),
    "video": (object, None),
    "time": (float, np.nan),
    "gathered_at": (object, None),
    "tags": (object, None),
    "sha256": (object, None),
}
BOX_COLUMNS: dict[str, tuple[type, Any]] = {
    "file": (object, None),
    "label": (object, None),
    **dict.fromkeys(CORNERS, (float, np.nan)),
    "crowd": (bool, False),
    "difficult": (bool, False),
    "uncertain": (bool, False),
    "score": (float, np.nan),
    "author": (object, None),
}


@dataclass
class Dataset:
    """Pictures and their boxes, in pixels of the upright picture.

    Columns that are left out get their defaults, and a picture with no group is a group of its own.
    `tags` is text, with `|` between tags. `time` is seconds into `video`.
    """

    images: pd.DataFrame
    boxes: pd.DataFrame
    classes: list[str]
    findings: list[Finding] = field(default_factory=list)
    format: str | None = None

    def __post_init__(self) -> None:
        self.images = _conform(self.images, IMAGE_COLUMNS)
        self.images["group"] = self.images["group"].fillna(self.images["file"])
        self.boxes = _conform(self.boxes, BOX_COLUMNS)

    @classmethod
    def from_rows(
        cls,
        images: Iterable[Mapping[str, Any]],
        boxes: Iterable[Mapping[str, Any]] = (),
        classes: Iterable[str] = (),
        findings: Iterable[Finding] = (),
    ) -> Self:
        frames = (pd.DataFrame(list(rows), dtype=object) for rows in (images, boxes))
        return cls(next(frames), next(frames), list(classes), list(findings))

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return f"<Dataset: {len(self):,} pictures, {len(self.boxes):,} boxes, classes {self.classes}>"

    def assign(self, **columns: Any) -> Self:
        """Return the dataset with these columns of `images` added or replaced."""
        return replace(self, images=self.images.assign(**columns))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return the dataset with each file, and any group that is named for one, under its new name."""
        images = self.images.assign(
            file=self.images["file"].map(names), group=[names.get(group, group) for group in self.images["group"]]
        )
        return replace(self, images=images, boxes=self.boxes.assign(file=self.boxes["file"].map(names)))

    def under(self, folder: str) -> Self:
        """Return the dataset with `folder/` before each file's name, so that it can be joined to another."""
        return replace(
            self,
            images=self.images.assign(file=f"{folder}/" + self.images["file"]),
            boxes=self.boxes.assign(file=f"{folder}/" + self.boxes["file"]),
            findings=[
                f._replace(file=f"{folder}/{f.file}") if f.file and "://" not in f.file else f for f in self.findings
            ],
        )

    def select(self, mask: Any) -> Self:
        """Return the pictures for which `mask` is true, with their boxes."""
        images = self.images[np.asarray(mask, dtype=bool)]
        return replace(self, images=images, boxes=self.boxes[self.boxes["file"].isin(images["file"])])

    @property
    def is_usable(self) -> pd.Series:
        """Which pictures may be trained on or scored: on any other, a gun could count as background."""
        return self.images["status"].isin(["labelled", "negative"]) & self.images["complete"]

    def usable(self) -> Self:
        return self.select(self.is_usable)

    def boxed(self) -> Self:
        """Return the usable pictures less those of class folders, whose objects have no boxes yet."""
        return self.select(self.is_usable & self.images["label"].isna())

    def by_split(self) -> dict[str | None, Self]:
        """Return each split's pictures: train, val and test first, and last those in none."""
        splits = self.images["split"]
        names = in_split_order(splits.dropna().unique())
        parts: dict[str | None, Self] = {name: self.select(splits == name) for name in names}
        return parts | ({None: self.select(splits.isna())} if splits.isna().any() else {})

    def boxes_by_file(self) -> dict[str, list[Any]]:
        """Return each picture's boxes as named tuples; a picture with none has an empty list."""
        found: dict[str, list[Any]] = {file: [] for file in self.images["file"]}
        for box in self.boxes.itertuples(index=False):
            found[box.file].append(box)
        return found


def concatenate(datasets: list[Dataset]) -> Dataset:
    return Dataset(
        pd.concat([dataset.images for dataset in datasets], ignore_index=True),
        pd.concat([dataset.boxes for dataset in datasets], ignore_index=True),
        list(dict.fromkeys(name for dataset in datasets for name in dataset.classes)),
        [finding for dataset in datasets for finding in dataset.findings],
    )


def in_split_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (_SPLIT_ORDER.get(name, 3), len(name), name))


def _conform(frame: pd.DataFrame, columns: dict[str, tuple[type, Any]]) -> pd.DataFrame:
    conformed = {}
    for name, (kind, default) in columns.items():
        if name in frame:
            values = frame[name].to_numpy(dtype=float if kind is float else object, na_value=default).astype(kind)
        else:
            values = np.full(len(frame), default, dtype=kind)
        conformed[name] = pd.Series(values, dtype=kind)
    extras = {name: frame[name].reset_index(drop=True) for name in frame.columns if name not in columns}
    return pd.DataFrame(conformed | extras)
