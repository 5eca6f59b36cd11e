"""The releases that have been made, and all else that holds an image."""

import json
from collections.abc import Collection
from typing import NamedTuple

from gunset.store.catalogue import AMONG, Catalogue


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


def holders(catalogue: Catalogue, checksums: Collection[str]) -> dict[str, list[tuple]]:
    """Return the sources, datasets, versions, releases and batches that list these images."""
    listed = json.dumps(list(checksums))
    versions = f"SELECT DISTINCT dataset, version, split FROM version_pictures WHERE sha256 {AMONG}"
    queries = {
        "datasets": f"SELECT DISTINCT dataset, source FROM memberships WHERE sha256 {AMONG}",
        "versions": versions,
        "releases": f"SELECT DISTINCT dataset, number, folder FROM releases JOIN ({versions}) USING (dataset, version)",
        "batches": f"SELECT DISTINCT dataset, name, server FROM batches JOIN tasks ON id = batch WHERE sha256 {AMONG}",
        "sightings": f"SELECT DISTINCT source_key, file, url, video FROM sightings WHERE sha256 {AMONG}",
    }
    return {kind: catalogue.query(f"{sql} ORDER BY 1, 2", listed) for kind, sql in queries.items()}
