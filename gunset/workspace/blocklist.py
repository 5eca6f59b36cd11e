"""Keeping pictures that were taken down from being gathered again."""

from pathlib import Path

import numpy as np

from gunset.core.checksums import with_checksums
from gunset.core.dataset import Dataset
from gunset.core.executor import map_items
from gunset.core.findings import Finding
from gunset.core.fingerprint import fingerprint
from gunset.core.pictures import UnreadablePicture
from gunset.store.catalogue import Catalogue
from gunset.store.releases import bury

_SAME_WITHIN_BITS = 6


def fingerprint_or_none(path: str) -> str | None:
    try:
        return fingerprint(path)
    except UnreadablePicture:
        return None


def without_blocked(catalogue: Catalogue, dataset: Dataset, buried: dict[str, str | None], erase: bool) -> Dataset:
    """Return the dataset less what was taken down, and newcomers that look like it. `erase` deletes their files."""
    images = (dataset := with_checksums(dataset)).images
    stored = {sha256 for (sha256,) in catalogue.query("SELECT sha256 FROM files")}
    new = images[~images["sha256"].isin(stored | buried.keys())]
    found = zip(new["sha256"], map_items(fingerprint_or_none, new["path"].tolist(), "Checking takedowns"), strict=True)
    known = np.array([int(value, 16) for value in buried.values() if value], np.uint64)
    # They get no fingerprint of their own, or the blocklist would creep from one look-alike to the next.
    alike = {
        sha256: None
        for sha256, value in found
        if value and (np.bitwise_count(known ^ np.uint64(int(value, 16))) <= _SAME_WITHIN_BITS).any()
    }
    bury(catalogue, alike)
    blocked = images["sha256"].isin(buried.keys() | alike.keys())
    if erase:
        for path in images["path"][blocked]:
            Path(path).unlink(missing_ok=True)
    findings = [
        Finding("taken_down", file, "is, or looks like, a picture that was removed") for file in images["file"][blocked]
    ]
    return dataset.select(~blocked).noting(findings)
