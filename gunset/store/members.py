"""A dataset's images as they stand, and as each frozen version of its split holds them."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gunset.core.checksums import digest
from gunset.core.dataset import BOX_COLUMNS, Dataset, plain_values
from gunset.store.catalogue import Catalogue, among
from gunset.store.rows import LABELS, PROVENANCE, compare_rows, insert_images, quoted, select_dataset

_IMAGE = ("file", "sha256", "source", "split", "group", *LABELS, "labelled_by", *PROVENANCE)
_MEMBERSHIP = (*_IMAGE, "reason", "twin", "siblings", "declared_group", "covered", "modelled")
_MEMBERS = f"SELECT {quoted(_MEMBERSHIP)} FROM memberships WHERE dataset = ?"
_STILL_FROZEN = "dataset = ? AND last_version IS NULL"


class Version(NamedTuple):
    """`grown_from` is the version that was split afresh; no image has moved since."""

    version: int
    grown_from: int
    digest: str
    classes: list[str]
    class_map: dict[str, Any]
    settings: dict[str, Any]


def labels_digest(dataset: Dataset, *columns: str) -> str:
    """Return a key that changes with the images, their labels or these further columns."""
    images, boxes = dataset.images, dataset.boxes
    owners = pd.Index(images["file"]).get_indexer(boxes["file"])
    order = np.argsort(owners, kind="stable")
    parts = [images[name] for name in ("sha256", "status", "complete", "label", *columns)]
    parts += [pd.Series(owners[order]), *(boxes[name].take(order) for name in BOX_COLUMNS if name != "file")]
    return digest(dataset.classes, list(map(_column_digest, parts)))


def _column_digest(column: pd.Series) -> str:
    if column.dtype.kind not in "fib":
        return digest(plain_values(column))
    return hashlib.sha256(column.to_numpy("<f8", na_value=np.inf).tobytes()).hexdigest()


def replace_members(catalogue: Catalogue, name: str, dataset: Dataset, files: Iterable[str] | None = None) -> None:
    """Put the dataset in the place of all the members, or of these `files`."""
    only, listed = among("file", files)
    with catalogue.transaction():
        stale, changed = compare_rows(catalogue.connection.execute(f"{_MEMBERS} {only}", [name, *listed]), dataset)
        catalogue.connection.executemany(
            "DELETE FROM memberships WHERE dataset = ? AND file = ?", ((name, file) for file in stale)
        )
        insert_images(catalogue, "memberships", changed, _MEMBERSHIP, {"dataset": name})


def load_members(catalogue: Catalogue, name: str, classes: list[str], files: Iterable[str] | None = None) -> Dataset:
    """Here `split` is the one that the image's source demands, if any."""
    only, listed = among("file", files)
    return select_dataset(catalogue, f"{_MEMBERS} {only}", [name, *listed], classes)


def statuses(catalogue: Catalogue, name: str) -> dict[str, str]:
    return dict(catalogue.query("SELECT file, status FROM memberships WHERE dataset = ?", name))


def as_loaded(dataset: Dataset) -> Dataset:
    """Return what `load_members` would, once `replace_members` has stored this dataset."""
    images = dataset.images.sort_values("file")[
        [name for name in (*_MEMBERSHIP, "path", "width", "height", "identity") if name != "boxes"]
    ]
    order = np.argsort(pd.Index(images["file"]).get_indexer(dataset.boxes["file"]), kind="stable")
    return Dataset(images, dataset.boxes.take(order), dataset.classes)


def latest_version(catalogue: Catalogue, name: str) -> Version | None:
    sql = f"SELECT {', '.join(Version._fields)} FROM versions WHERE dataset = ? ORDER BY version DESC LIMIT 1"
    return next((Version._make([*row[:3], *map(json.loads, row[3:])]) for row in catalogue.query(sql, name)), None)


def freeze(catalogue: Catalogue, name: str, version: Version, dataset: Dataset) -> None:
    """Record the next version. An image's row serves every version from its first until the image changes."""
    with catalogue.transaction():
        catalogue.insert(
            "versions", ("dataset", *Version._fields), [(name, *version[:3], *map(json.dumps, version[3:]))]
        )
        sql = f"SELECT {quoted(_IMAGE)} FROM frozen_pictures WHERE {_STILL_FROZEN}"
        stale, changed = compare_rows(catalogue.connection.execute(sql, [name]), dataset)
        catalogue.connection.executemany(
            f"UPDATE frozen_pictures SET last_version = ? WHERE {_STILL_FROZEN} AND file = ?",
            ((version.version - 1, name, file) for file in stale),
        )
        fixed = {"dataset": name, "first_version": version.version}
        insert_images(catalogue, "frozen_pictures", changed, _IMAGE, fixed)


def load_version(catalogue: Catalogue, name: str, version: int) -> Dataset:
    [(classes,)] = catalogue.query("SELECT classes FROM versions WHERE dataset = ? AND version = ?", name, version)
    sql = f"SELECT {quoted(_IMAGE)} FROM version_pictures WHERE dataset = ? AND version = ?"
    return select_dataset(catalogue, sql, [name, version], json.loads(classes))


class Placement(NamedTuple):
    file: str
    sha256: str
    identity: str
    split: str
    group: str


def placements(
    catalogue: Catalogue, name: str, version: Version | None, files: Iterable[str] | None = None
) -> list[Placement]:
    """Return every image placed since the last fresh split, even if it has since left."""
    only, listed = among("file", files)
    sql = f"""SELECT {quoted(Placement._fields)} FROM frozen_pictures JOIN identities USING (sha256)
        WHERE dataset = ? AND (last_version IS NULL OR last_version >= ?) {only} ORDER BY file, first_version"""
    return list(map(Placement._make, catalogue.query(sql, name, version.grown_from, *listed))) if version else []


def latest_places(catalogue: Catalogue, name: str, files: Iterable[str] | None = None) -> pd.DataFrame:
    """Return the `file`, `identity`, `split` and `group` of the latest version's images."""
    columns, (only, listed) = ("file", "identity", "split", "group"), among("file", files)
    sql = f"SELECT {quoted(columns)} FROM frozen_pictures JOIN identities USING (sha256) WHERE {_STILL_FROZEN} {only}"
    return pd.DataFrame(catalogue.query(sql, name, *listed), columns=columns, dtype=object)
