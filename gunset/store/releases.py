"""The releases that have been made, and the pictures that have been taken down."""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gunset.store.catalogue import Catalogue

_AMONG = "IN (SELECT value FROM json_each(?))"


class Release(NamedTuple):
    """`version` is the split's, and `digest` stands for everything in the release."""

    number: int
    version: int
    digest: str
    folder: str
    date: str


def load_releases(catalogue: Catalogue, name: str) -> list[Release]:
    sql = f"SELECT {', '.join(Release._fields)} FROM releases WHERE dataset = ? ORDER BY number"
    return [Release(*row) for row in catalogue.query(sql, name)]


def number_release(catalogue: Catalogue, name: str, version: int, digest: str, folder: str) -> Release:
    """Return the release with this content, giving it the next number if it is new."""
    known = load_releases(catalogue, name)
    if all(release.digest != digest for release in known):
        columns = ("dataset", "number", "version", "digest", "folder")
        catalogue.insert("releases", columns, [(name, len(known) + 1, version, digest, folder)])
    return next(release for release in load_releases(catalogue, name) if release.digest == digest)


def load_tombstones(catalogue: Catalogue) -> dict[str, str | None]:
    """Return the fingerprint of each picture that was taken down, by its checksum."""
    return dict(catalogue.query("SELECT sha256, fingerprint FROM tombstones"))


def bury(catalogue: Catalogue, fingerprints: Mapping[str, str | None]) -> None:
    """Leave tombstones, and drop all that was computed from the pictures. Old versions go on listing them."""
    checksums = json.dumps(list(fingerprints))
    with catalogue.transaction():
        catalogue.insert("tombstones", ("sha256", "fingerprint"), fingerprints.items(), "ON CONFLICT DO NOTHING")
        catalogue.query(f"UPDATE sightings SET present = 0 WHERE sha256 {_AMONG}", checksums)
        catalogue.query(f"DELETE FROM memberships WHERE sha256 {_AMONG}", checksums)
        forget_computed(catalogue, fingerprints)


def forget_computed(catalogue: Catalogue, checksums: Collection[str]) -> None:
    naming_one = "SELECT 1 FROM json_each(?) AS gone WHERE instr(computed.key, gone.value)"
    if checksums:
        catalogue.query(f"DELETE FROM computed WHERE EXISTS ({naming_one})", json.dumps(list(checksums)))


def erase_freed_space(catalogue: Catalogue) -> None:
    """Deleted rows linger in free pages and in the log, and some held a small view of a picture."""
    catalogue.query("VACUUM")
    catalogue.query("PRAGMA wal_checkpoint(TRUNCATE)")


def holders(catalogue: Catalogue, checksums: Collection[str]) -> dict[str, list[tuple]]:
    """Return, for these pictures, the datasets, versions, releases and batches that list them, and their sightings."""
    listed = json.dumps(list(checksums))
    versions = f"SELECT DISTINCT dataset, version, split FROM version_pictures WHERE sha256 {_AMONG}"
    queries = {
        "datasets": f"SELECT DISTINCT dataset, source FROM memberships WHERE sha256 {_AMONG}",
        "versions": versions,
        "releases": f"SELECT DISTINCT dataset, number, folder FROM releases JOIN ({versions}) USING (dataset, version)",
        "batches": f"SELECT DISTINCT dataset, name, server FROM batches JOIN tasks ON id = batch WHERE sha256 {_AMONG}",
        "sightings": f"SELECT DISTINCT source_key, file, url, video FROM sightings WHERE sha256 {_AMONG}",
    }
    return {kind: catalogue.query(f"{sql} ORDER BY 1, 2", listed) for kind, sql in queries.items()}
