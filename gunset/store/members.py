"""A dataset's pictures as they stand, and as each frozen version of its split holds them."""

import json
from typing import Any, NamedTuple

from gunset.core.checksums import digest
from gunset.core.dataset import Dataset
from gunset.store.catalogue import Catalogue
from gunset.store.rows import LABELS, PROVENANCE, select_dataset, to_rows

_PICTURE = ("file", "sha256", "source", "split", "group", *LABELS, "labelled_by", *PROVENANCE)
_MEMBERSHIP = (*_PICTURE, "reason", "twin", "siblings", "declared_group")


class Version(NamedTuple):
    """`grown_from` is the version that was split afresh; no picture has moved since."""

    version: int
    grown_from: int
    digest: str
    classes: list[str]
    class_map: dict[str, Any]
    settings: dict[str, Any]


def labels_digest(dataset: Dataset, *columns: str) -> str:
    """Return a key that changes with the pictures, their labels or these further columns."""
    return digest(dataset.classes, list(to_rows(dataset, ("sha256", *LABELS, *columns))))


def replace_members(catalogue: Catalogue, name: str, dataset: Dataset) -> None:
    with catalogue.transaction():
        catalogue.query("DELETE FROM memberships WHERE dataset = ?", name)
        catalogue.insert("memberships", ("dataset", *_MEMBERSHIP), ((name, *r) for r in to_rows(dataset, _MEMBERSHIP)))


def load_members(catalogue: Catalogue, name: str, classes: list[str]) -> Dataset:
    """Here `split` is the one that the picture's source demands, if any."""
    return select_dataset(catalogue, "SELECT * FROM memberships WHERE dataset = ?", [name], classes)


def latest_version(catalogue: Catalogue, name: str) -> Version | None:
    sql = f"SELECT {', '.join(Version._fields)} FROM versions WHERE dataset = ? ORDER BY version DESC LIMIT 1"
    return next((Version._make([*row[:3], *map(json.loads, row[3:])]) for row in catalogue.query(sql, name)), None)


def freeze(catalogue: Catalogue, name: str, version: Version, dataset: Dataset) -> None:
    with catalogue.transaction():
        catalogue.insert(
            "versions", ("dataset", *Version._fields), [(name, *version[:3], *map(json.dumps, version[3:]))]
        )
        rows = ((name, version.version, *row) for row in to_rows(dataset, _PICTURE))
        catalogue.insert("version_pictures", ("dataset", "version", *_PICTURE), rows)


def load_version(catalogue: Catalogue, name: str, version: int) -> Dataset:
    [(classes,)] = catalogue.query("SELECT classes FROM versions WHERE dataset = ? AND version = ?", name, version)
    sql = "SELECT * FROM version_pictures WHERE dataset = ? AND version = ?"
    return select_dataset(catalogue, sql, [name, version], json.loads(classes))


def placements(catalogue: Catalogue, name: str, version: Version) -> list[tuple[str, str, str]]:
    """Return (file, sha256, split) of every picture placed since the last fresh split, even if it has since left."""
    sql = "SELECT DISTINCT file, sha256, split FROM version_pictures WHERE dataset = ? AND version >= ? ORDER BY 1, 2"
    return catalogue.query(sql, name, version.grown_from)
