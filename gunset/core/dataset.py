"""The value that every stage takes or returns."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gunset.core.boxes import find_repeats
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike
from gunset.core.filters import FilterIndex
from gunset.core.findings import Finding, Findings
from gunset.core.labels import Box

if TYPE_CHECKING:
    from gunset.formats.handover import TorchDataset

CORNERS = ["x1", "y1", "x2", "y2"]
_ORIGIN_COLUMNS = ["file", "path", "width", "height"]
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
    "covered": (object, None),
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
# The columns that stages add, and only `Dataset.assign` writes.
STAGE_COLUMNS: dict[str, tuple[type, Any]] = {
    # Gathering
    "stamp": (object, None),  # The source file's size and time, to tell whether it has changed.
    "content": (object, None),  # A checksum of what the file shows, without its metadata.
    "identity": (object, None),  # Shared by the files that are one image.
    # Labels
    "vouched": (bool, False),  # Its source's `negative` setting speaks for it.
    "labelled_by": (object, None),  # The origin of its labels: a person, an import or a model.
    "modelled": (object, None),  # The classes that only a model has looked for.
    "answer": (int, 0),  # The last decision by which a person labelled it.
    "answered": (bool, False),  # People have looked for every class.
    "edited": (int, 0),  # The last decision that edited its boxes.
    "out": (bool, False),  # It is with annotators.
    "rechecked": (bool, False),  # It has been sent for a second look.
    # Curation
    "quality": (object, None),  # What its source wants done about a poor image.
    "priority": (int, 0),  # Its source's rank by priority, from 0 for the lowest.
    "scene_links": (bool, True),  # Whether looking like one scene is enough to join a group.
    "declared_group": (object, None),  # Its group before any pixels were compared.
    "siblings": (object, None),  # The most original file among the versions of one photograph.
    "twin": (object, None),  # The kept copy that stands in for it.
    "reason": (object, None),  # Why it was dropped, or waits.
    # Splitting
    "previous": (object, None),  # The split that it had in the last version.
    "inherited": (object, None),  # The split of an image that it replaces.
    "private": (bool, False),  # No release may hold it.
    # Exports and releases
    "source_sha256": (object, None),  # The checksum of the stored file that it was written from.
    "exported_boxes": (object, None),  # Its boxes as they were exported, by which edits are told.
    "exported_after": (object, None),  # The last decision that those reflect.
    "labeller": (object, None),  # The pseudonyms of those who drew its boxes.
    "fingerprint": (object, None),  # Its perceptual hash.
    "detail": (object, None),  # What tells it from the next frame.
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


class Origin(NamedTuple):
    """Where a dataset was read from: `places` that are never written to, and its `images` and `findings` then."""

    name: str = "dataset"
    places: tuple[Path, ...] = ()
    images: pd.DataFrame = pd.DataFrame(columns=_ORIGIN_COLUMNS)
    findings: tuple[Finding, ...] = ()
    augmentation: str | None = None  # What its README says was done.

    def files_gone_from(self, dataset: "Dataset") -> set[str]:
        return set(self.images["file"].tolist()) - set(dataset.images["file"].tolist())


@dataclass
class Dataset:
    """Images and their boxes, in pixels of the upright image.

    Columns that are left out get their defaults, and an image with no group is a group of its own.
    Where labels are not `complete`, `covered` lists the classes that have been looked for.
    That and `tags` are text, with `|` between names. `time` is seconds into `video`.
    """

    images: pd.DataFrame
    boxes: pd.DataFrame
    classes: list[str]
    findings: list[Finding] = field(default_factory=list)
    format: str | None = None
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        self.images = _with_groups(_conform(self.images, IMAGE_COLUMNS))
        self.boxes = _conform(self.boxes, BOX_COLUMNS)
        self.findings = Findings(self.findings)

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
        return f"<Dataset: {len(self):,} images, {len(self.boxes):,} boxes, classes {self.classes}>"

    def where(self, filter: str) -> Self:
        """Return the images that match a filter such as `label:rifle -split:test`, with all their boxes."""
        selected = self.select(FilterIndex(self).matching(filter))
        gone = set(self.images["file"]) - set(selected.images["file"])
        selected.findings = Findings(finding for finding in self.findings if finding.file not in gone)
        return selected

    # These lead up to other layers, so they import late.

    def write(self, out: PathLike, to: str | None = None) -> Findings:
        """Save it in a new folder, by default in the format that it was read in. Return what that cannot hold."""
        from gunset.formats.handover import save

        return save(self, out, to)

    def to_torch(self, transform: Any = None) -> "TorchDataset":
        """Return its usable images as pairs of an image and a target, as torchvision's detectors take them."""
        from gunset.formats.handover import TorchDataset

        return TorchDataset(self, transform)

    def to_supervision(self) -> Any:
        """Return its usable images as a `supervision.DetectionDataset`."""
        from gunset.formats.handover import to_supervision

        return to_supervision(self)

    def to_fiftyone(self, name: str | None = None) -> Any:
        """Return all its images as a `fiftyone.Dataset`."""
        from gunset.formats.handover import to_fiftyone

        return to_fiftyone(self, name)

    def _repr_html_(self) -> str:
        from gunset.report.notebook import show_dataset

        return show_dataset(self)

    def read_from(self, name: str, *places: Path, augmentation: str | None = None) -> Self:
        """Return the dataset with its present state as its origin."""
        marked = copy(self)
        marked.origin = Origin(name, places, self.images[_ORIGIN_COLUMNS], tuple(self.findings), augmentation)
        return marked

    def assign(self, **columns: Any) -> Self:
        """Return the dataset with these declared columns of `images` added or replaced."""
        images = self.images.copy(deep=False)
        for name, values in columns.items():
            kind, default = (IMAGE_COLUMNS | STAGE_COLUMNS)[name]
            # Left to itself, pandas would turn text into its own type, and None into NaN.
            images[name] = pd.Series(values, images.index, dtype=object) if kind is object else values
            images[name] = _conform_column(images[name], kind, default)
        return self._with(_with_groups(images) if "group" in columns else images, self.boxes)

    def noting(self, findings: Iterable[Finding]) -> Self:
        """Return the dataset with these findings after its own."""
        noted = self._with(self.images, self.boxes)
        noted.findings = Findings([*self.findings, *findings])
        return noted

    def _with(self, images: pd.DataFrame, boxes: pd.DataFrame) -> Self:
        """Like `replace`, for tables that already conform. On a large dataset, checking them again takes longest."""
        changed = copy(self)
        changed.images, changed.boxes = images.reset_index(drop=True), boxes.reset_index(drop=True)
        return changed

    def updated(self, rows: np.ndarray, part: "Dataset", columns: Iterable[str], other_boxes: np.ndarray) -> Self:
        """Return the dataset with the boxes and these columns of `part`, whose images are those in its `rows`."""
        images = self.images.copy(deep=False)
        for name in columns:
            if (images[name].to_numpy()[rows] != part.images[name].to_numpy()).any():
                values = images[name].to_numpy(copy=True)
                values[rows] = part.images[name].to_numpy()
                images[name] = pd.Series(values, dtype=values.dtype, copy=False)
        return self._with(images, pd.concat([self.boxes[other_boxes], part.boxes], ignore_index=True))

    def take(self, rows: np.ndarray, boxes: np.ndarray) -> Self:
        """As `select`, for a caller who knows the places of the images and of their boxes."""
        return self._with(self.images.take(rows), self.boxes.take(boxes))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return the dataset with each file, and any group that is named for one, under its new name."""
        images = self.images.assign(
            file=self.images["file"].map(names), group=[names.get(group, group) for group in self.images["group"]]
        )
        return replace(self, images=images, boxes=self.boxes.assign(file=self.boxes["file"].map(names)))

    def resized(self, sizes: np.ndarray) -> Self:
        """Return the dataset with this width and height for each image, and its boxes scaled to match."""
        scales = pd.DataFrame(sizes / self.images[["width", "height"]].to_numpy(), self.images["file"])
        boxes = self.boxes.copy()
        boxes[CORNERS] *= np.tile(scales.loc[boxes["file"]].to_numpy(), 2)
        return self._with(self.images, boxes).assign(width=sizes[:, 0], height=sizes[:, 1])

    def under(self, folder: str) -> Self:
        """Return the dataset with `folder/` before each file's and group's name, so that it can join another."""
        groups = self.images["group"].astype(str).astype(object)  # A user may number them.
        # A video or a film's page is the same group in any dataset; a folder, a day or a file's name is not.
        shared = groups.isin(self.images["video"].dropna()) | groups.str.contains("://", regex=False)
        return replace(
            self,
            images=self.images.assign(
                file=f"{folder}/" + self.images["file"], group=groups.where(shared, f"{folder}/" + groups)
            ),
            boxes=self.boxes.assign(file=f"{folder}/" + self.boxes["file"]),
            findings=[
                f._replace(file=f"{folder}/{f.file}") if f.file and "://" not in f.file else f for f in self.findings
            ],
        )

    def select(self, mask: Any) -> Self:
        """Return the images for which `mask` is true, with their boxes. A Series is matched by its index."""
        if isinstance(mask, pd.Series) and not mask.index.equals(self.images.index):
            if len(mask) != len(self) or not self.images.index.isin(mask.index).all():
                raise GunsetError("The mask's index is not that of the dataset's images; make it from those.")
            mask = mask.reindex(self.images.index)
        mask = np.asarray(mask, dtype=bool)
        if len(mask) == len(self) and mask.all():
            return self._with(self.images, self.boxes)
        images = self.images[mask]
        return self._with(images, self.boxes[self.boxes["file"].isin(images["file"])])

    @property
    def is_usable(self) -> pd.Series:
        """Which images may be trained on or scored: on any other, a gun could count as background."""
        return self.images["status"].isin(["labelled", "negative"]) & self.images["complete"]

    def usable(self) -> Self:
        return self.select(self.is_usable)

    def boxed(self) -> Self:
        """Return the usable images, less class folders', whose objects have no boxes yet. No box is repeated."""
        return self.select(self.is_usable & self.images["label"].isna()).without_repeats()

    def without_repeats(self) -> Self:
        """Return it with each object boxed once: no detector can match a second box, which would count as a miss."""
        repeats = [later for later, _, _ in self.repeated_boxes(of_one_class=True)]
        return self._with(self.images, self.boxes.drop(self.boxes.index[repeats])) if repeats else self

    def repeated_boxes(self, of_one_class: bool) -> list[tuple[int, int, float]]:
        """Return the place in `boxes` of each box that lies on an earlier one, that one's, and their IoU."""
        if self.boxes["file"].is_unique:
            return []
        keys = ["file", "label", "crowd"] if of_one_class else ["file"]
        sets = self.boxes.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
        return find_repeats(self.boxes[CORNERS].to_numpy(), sets)

    def by_split(self) -> dict[str | None, Self]:
        """Return each split's images: train, val and test first, and last those in none."""
        splits = self.images["split"]
        names = in_split_order(splits.dropna().unique())
        parts: dict[str | None, Self] = {name: self.select(splits == name) for name in names}
        return parts | ({None: self.select(splits.isna())} if splits.isna().any() else {})

    def boxes_by_file(self) -> dict[str, list[Any]]:
        """Return each image's boxes as named tuples; an image with none has an empty list."""
        found: dict[str, list[Any]] = {file: [] for file in self.images["file"]}
        for box in self.boxes.itertuples(index=False):
            found[box.file].append(box)
        return found

    def box_lists(self, *more: str) -> list[list[Box]]:
        """Return each image's boxes, in the order of the images, with these `more` columns after the usual ones."""
        found: dict[str, list[Box]] = {file: [] for file in self.images["file"].tolist()}
        for file, *box in zip(*(plain_values(self.boxes[name]) for name in (*BOX_COLUMNS, *more)), strict=True):
            found[file].append(Box(*box))
        return list(found.values())

    def with_boxes(self, boxes: pd.DataFrame) -> Self:
        """Return the dataset with another's table of boxes, for the same images."""
        return self._with(self.images, boxes)

    def with_box_lists(self, lists: Iterable[Iterable[Box]]) -> Self:
        """Return the dataset with these boxes, a list for each image, in place of its own."""
        files, width = self.images["file"].tolist(), len(BOX_COLUMNS) - 1
        rows = [(file, *box[:width]) for file, boxes in zip(files, lists, strict=True) for box in boxes]
        return self._with(
            self.images, _conform(pd.DataFrame(rows, columns=list(BOX_COLUMNS), dtype=object), BOX_COLUMNS)
        )


Data = PathLike | Dataset  # What a job takes.


def plain_values(column: pd.Series) -> list[Any]:
    """Return Python's own values, with None for a missing one."""
    values = column.to_numpy(object, copy=True)
    values[column.isna().to_numpy()] = None
    return values.tolist()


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
    given, rows = dict(frame.reset_index(drop=True).items()), pd.RangeIndex(len(frame))
    conformed = {
        name: _conform_column(given.pop(name), kind, default)
        if name in given
        else pd.Series(np.full(len(rows), default, dtype=kind), rows, kind, copy=False)
        for name, (kind, default) in columns.items()
    }
    table = pd.DataFrame(conformed | given, copy=False)
    table.columns = table.columns.astype(object)  # In pandas' own type for text, each lookup takes a call to Arrow.
    return table


def _conform_column(column: pd.Series, kind: type, default: Any) -> pd.Series:
    if kind is not object and column.dtype == kind:
        return column
    values = column.to_numpy(object)
    values = np.where(pd.isna(values), default, values).astype(kind, copy=False)
    return pd.Series(values, column.index, kind, copy=False)


def _with_groups(images: pd.DataFrame) -> pd.DataFrame:
    images["group"] = images["group"].fillna(images["file"])
    return images
