"""Making every fix to a dataset that needs no person's judgement."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from gunset.core.cache import Cache, temporary_cache
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Data, Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_new_folder, require_outside, user_path
from gunset.core.findings import Finding, Findings
from gunset.core.results import CleanSummary
from gunset.curation.augmentation import is_augmented
from gunset.curation.duplicates.index import load_traits
from gunset.curation.grouping import find_groups
from gunset.curation.image_checks import check_images
from gunset.curation.label_checks import check_labels, find_repeated_boxes
from gunset.curation.leaks import find_partners, keep_each_group_in_one_split, rank_of_splits
from gunset.curation.quality_limits import QualityLimits
from gunset.curation.shortcuts import find_shortcuts
from gunset.formats.coverage import is_set_aside
from gunset.formats.provenance import CHANGES, credit_files
from gunset.formats.reading import as_dataset
from gunset.formats.writing import write, written_names
from gunset.splits.placement import split_dataset
from gunset.splits.settings import SplitSettings

_LOST_IN_READING = ("unreadable", "missing_picture", "ambiguous_picture", "link_outside")
_INCOMPLETE = ("bad_row", "empty_box", "box_outside", "size_mismatch", "labels_differ", "unread_labels")


class Cleaned(NamedTuple):
    """`dataset` is what was written, under the input's names. `changes` is `changes.csv`, and `findings` are left."""

    dataset: Dataset
    changes: pd.DataFrame
    findings: Findings

    def summary(self) -> CleanSummary:
        return {
            "images": len(self.dataset),
            "splits": {split: len(part) for split, part in self.dataset.by_split().items() if split},
            "changes": self.changes["change"].value_counts().to_dict(),
            "findings": dict(Counter(finding.kind for finding in self.findings).most_common()),
        }


def clean(
    path: Data,
    out: PathLike,
    *,
    resplit: bool = False,
    classes: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Cleaned:
    """Write the dataset into the new folder `out` with no copy, leak, unreadable file or repeated box.

    Its val and test stay as they are where they can, unless `resplit` asks for a new split.
    """
    require_outside(out, path)
    require_new_folder(user_path(out))
    limits = QualityLimits()
    with using_workers(workers, scheduler), temporary_cache() as cache:
        given = with_checksums(as_dataset(path, classes, image_size))
        faults = check_images(given, limits, cache)
        cleaning = _Cleaning(given)
        cleaning.drop_what_cannot_be_used(faults)
        related = cleaning.part_relatives(cache, resplit)
        dataset, changes = cleaning.dataset, cleaning.changes()
        kept = set(dataset.images["file"].tolist())
        left = [
            *(finding for finding in [*related, *faults] if finding.file in kept or not finding.file),
            *find_shortcuts(dataset, load_traits(dataset.images, cache)),
            *check_labels(dataset, limits.min_box_side_px),
            *(
                Finding("unlabelled", file, "waits in unlabelled/")
                for file in dataset.images["file"][~dataset.is_usable]
            ),
            *(finding for finding in given.findings if finding.kind in ("unread_file", "no_class_names")),
            *(
                Finding("split_emptied", "", f"{split} is now empty; changes.csv says where its images went")
                for split in sorted(set(given.images["split"].dropna()) - dataset.by_split().keys())
                if not resplit
            ),
        ]
        losses = write(dataset, user_path(out), tables={CHANGES: changes}, beside=credit_files(given))
        left += [finding for finding in losses if "unlabelled/" not in finding.message]
    return Cleaned(dataset, changes, Findings(left))


class _Cleaning:
    """A dataset on its way to being clean. Nothing leaves it without a row in `changes`."""

    def __init__(self, given: Dataset) -> None:
        self.dataset, self._given = given, given
        self.doubts: list[Finding] = []
        self._rows: list[tuple[str, str, str]] = []
        self._box_counts = Counter(given.without_repeats().boxes["file"].tolist())

    def changes(self) -> pd.DataFrame:
        """Add a row for each image that ended in another split than it began in."""
        images = self.dataset.images
        before = images["file"].map(self._given.images.set_index("file")["split"]).fillna("no split")
        moved = images.assign(before=before)[images["split"].notna() & (images["split"] != before)]
        rows = [(image.file, "moved", f"from {image.before} to {image.split}") for image in moved.itertuples()]
        return pd.DataFrame(sorted(self._rows + rows), columns=["file", "change", "reason"], dtype=object)

    def drop_what_cannot_be_used(self, faults: list[Finding]) -> None:
        findings, images = self._given.findings, self.dataset.images
        self._remove((f.file, f.message) for f in [*findings, *faults] if f.kind in _LOST_IN_READING)
        self._remove((file, "was rejected") for file in images["file"][images["status"] == "rejected"])
        if not len(self.dataset):
            raise GunsetError(f"No image of {self._given.origin.name} can be kept; run 'gunset audit' to see why.")
        known = set(images["file"].tolist())
        self._rows += [
            (f.file, "box_removed", f.message) for f in findings if f.kind == "bad_row" and f.file not in known
        ]
        self._rows += [(f.file, "box_clipped", f.message) for f in findings if f.kind == "box_clipped"]
        self._rows += [(f.file, "box_removed", f.message) for f in find_repeated_boxes(self.dataset)]
        self.dataset = self.dataset.without_repeats()

        images, waits = self.dataset.images, ~self.dataset.is_usable
        causes = {f.file: f"its labels are incomplete: {f.message}" for f in findings if f.kind in _INCOMPLETE}
        for image in images[waits & ~(is_set_aside(images["file"]) & images["split"].isna())].itertuples():
            cause = "has no labels" if image.status == "unlabelled" else "its labels are incomplete"
            left = f"; it was in {image.split}" if image.split else ""
            self._rows.append((image.file, "set_aside", causes.get(image.file, cause) + left))
        self.dataset = self.dataset.assign(split=images["split"].mask(waits, None))

    def part_relatives(self, cache: Cache, resplit: bool) -> list[Finding]:
        """Remove copies and leaks until a search of what would be written finds none. Return its other findings.

        The search compares as few pairs as it can, so with some images gone it can find a pair that it passed over.
        """
        images = self.dataset.images
        ranks = 0 if resplit else rank_of_splits(images["split"])
        precedence = dict(zip(images["file"], ranks + len(images) * ~self.dataset.is_usable, strict=True))
        table, findings = find_groups(self.dataset, cache=cache, precedence=precedence)
        self._apply(table, findings, resplit)
        while True:
            before = self.dataset.images["split"].tolist()
            table, findings = find_groups(self.dataset, cache=cache, names=written_names(self.dataset))
            self._apply(table, findings, resplit=False)
            if self.dataset.images["split"].tolist() == before:
                return findings + self.doubts

    def _apply(self, table: pd.DataFrame, findings: list[Finding], resplit: bool) -> None:
        table = table.assign(file=self.dataset.images["file"]).set_index("file", drop=False)
        self.dataset = self.dataset.assign(group=table["group"].tolist(), siblings=table["siblings"].tolist())
        self._remove((f.file, f.message) for f in findings if f.kind == "copy")
        clusters = table["cluster"][[finding.file for finding in findings if finding.kind == "labels_disagree"]]
        disputed = set(table["file"][table["cluster"].isin(clusters)])
        if resplit:
            self._split_afresh(findings, disputed)
        images = self.dataset.images
        splits, leaving = keep_each_group_in_one_split(self.dataset)
        sides = table.loc[images["file"]].reset_index(drop=True).assign(side=images["split"])
        self.dataset = self.dataset.assign(split=splits)
        reasons = {}
        for file, partner, reasons[file] in find_partners(sides, leaving, towards=splits):
            if file in disputed and table.at[file, "cluster"] == table.at[partner, "cluster"]:
                reasons[file] += ", and their labels disagree"
                self.doubts.append(
                    Finding("labels_disagree", partner, f"has other labels than its removed copy {file}")
                )
        self._remove(reasons.items())

        images = self.dataset.images
        scored = images[images["split"].isin(["val", "test"]) & ~images["file"].isin(disputed)]
        scored = scored.iloc[(scored["file"] != scored["siblings"]).to_numpy().argsort(kind="stable")]
        firsts = scored.groupby("siblings")["file"].transform("first")
        self._remove(
            (file, f"is another version of {first}, which {split} would count twice")
            for file, first, split in zip(scored["file"], firsts, scored["split"], strict=True)
            if file != first
        )

    def _split_afresh(self, findings: list[Finding], disputed: set[str]) -> None:
        """Copies whose labels disagree go to train together, since val or test would keep just one."""
        usable = self.dataset.usable()
        if not len(usable):
            raise GunsetError("No image is labelled, so there is nothing to split; leave out --resplit.")
        result = split_dataset(
            usable,
            SplitSettings(),
            siblings=usable.images["siblings"],
            augmented=is_augmented(usable, findings),
            pinned=pd.Series("train", usable.images.index, dtype=object).where(usable.images["file"].isin(disputed)),
        )
        splits = result.dataset.images.set_index("file")["split"]
        self.dataset = self.dataset.assign(split=self.dataset.images["file"].map(splits))
        self._remove((f.file, f.message) for f in result.findings if f.file)

    def _remove(self, reasons: Iterable[tuple[str, str]]) -> None:
        gone = dict(reasons)
        self._rows = [row for row in self._rows if row[0] not in gone or row[1] == "box_removed"]
        for file, reason in gone.items():
            count = self._box_counts[file]
            self._rows.append((file, "removed", reason + f" ({count} box{'es' * (count > 1)})" * bool(count)))
        self.dataset = self.dataset.select(~self.dataset.images["file"].isin(gone.keys()))
