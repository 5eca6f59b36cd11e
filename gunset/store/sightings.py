"""Where each file was found, and every set of labels that it has been given."""

import json
from dataclasses import replace
from functools import partial

from gunset.core.dataset import Dataset
from gunset.core.executor import map_items
from gunset.core.files import file_stamp
from gunset.core.findings import Finding
from gunset.store.catalogue import Catalogue
from gunset.store.files import keep_file
from gunset.store.rows import LABELS, PROVENANCE, select_dataset, to_rows

_CHANGEABLE = ("stamp", "present", "split", "group", *PROVENANCE)
_LATEST = "labellings.id = (SELECT max(id) FROM labellings WHERE sighting = sightings.id)"


def source_stamp(catalogue: Catalogue, key: str) -> str | None:
    return next((stamp for (stamp,) in catalogue.query("SELECT stamp FROM sources WHERE key = ?", key)), None)


def record_source(catalogue: Catalogue, key: str, stamp: str, dataset: Dataset, may_link: bool) -> None:
    """Store a source's pictures, then record it in one transaction. What it no longer holds is kept, as absent."""
    images = dataset.images
    stamps = [file_stamp(path) for path in images["path"]]
    sql = "SELECT file, stamp, sha256 FROM sightings WHERE source_key = ? AND present"
    known = {(file, old): sha256 for file, old, sha256 in catalogue.query(sql, key)}
    identities = list(zip(images["file"], stamps, strict=True))
    new = {identity: path for identity, path in zip(identities, images["path"], strict=True) if identity not in known}
    stored = map_items(partial(keep_file, catalogue.files_folder, may_link), list(new.values()), "Storing pictures")
    known.update(zip(new, stored, strict=True))
    dataset = dataset.assign(
        sha256=[known[identity] for identity in identities], stamp=stamps, source_key=key, present=1
    )

    with catalogue.transaction():
        columns: tuple[str, ...] = ("sha256", "width", "height")
        catalogue.insert("files", columns, to_rows(dataset, columns), "ON CONFLICT DO NOTHING")
        catalogue.query("UPDATE sightings SET present = 0 WHERE source_key = ?", key)
        columns = ("source_key", "file", "sha256", *_CHANGEABLE)
        update = ", ".join(f'"{name}" = excluded."{name}"' for name in _CHANGEABLE)
        catalogue.insert("sightings", columns, to_rows(dataset, columns), f"ON CONFLICT DO UPDATE SET {update}")
        _append_changed_labels(catalogue, key, dataset)
        details = json.dumps(dataset.classes), json.dumps(dataset.findings)
        catalogue.query("REPLACE INTO sources VALUES (?, ?, ?, ?)", key, stamp, *details)


def _append_changed_labels(catalogue: Catalogue, key: str, dataset: Dataset) -> None:
    sql = f"""SELECT file, sightings.id, {", ".join(LABELS)} FROM sightings LEFT JOIN labellings ON {_LATEST}
        WHERE source_key = ? AND present"""
    latest = {file: (sighting, labels) for file, sighting, *labels in catalogue.query(sql, key)}
    rows = [
        (sha256, latest[file][0], "import", *labels)
        for file, sha256, *labels in to_rows(dataset, ("file", "sha256", *LABELS))
        if labels != latest[file][1]
    ]
    catalogue.insert("labellings", ("sha256", "sighting", "origin", *LABELS), rows)


def load_source(catalogue: Catalogue, key: str) -> Dataset:
    classes, findings = map(json.loads, catalogue.query("SELECT classes, findings FROM sources WHERE key = ?", key)[0])
    own = ", ".join(f'sightings."{name}"' for name in ("file", "sha256", "split", "group", *PROVENANCE))
    sql = f"""SELECT {own}, {", ".join(LABELS)} FROM sightings JOIN labellings ON {_LATEST}
        WHERE source_key = ? AND present"""
    return replace(select_dataset(catalogue, sql, [key], classes), findings=[Finding(*row) for row in findings])


def append_labels(catalogue: Catalogue, name: str, labelled: Dataset, origin: str, author: str | None) -> None:
    """Add labels for stored pictures. They hold in the dataset `name`, for the classes that `labelled` lists.

    A column `reason` says why a picture is rejected.
    """
    columns, classes = ("sha256", "reason", *LABELS), json.dumps(labelled.classes)
    labelled = labelled.assign(reason=labelled.images.get("reason"))
    rows = ((name, origin, author, classes, *row) for row in to_rows(labelled, columns))
    catalogue.insert("labellings", ("dataset", "origin", "author", "classes", *columns), rows)


def load_labels(catalogue: Catalogue, name: str) -> Dataset:
    """Return each picture's latest added labels, a person's before a model's, with its checksum as `file`."""
    sql = f"""SELECT sha256 AS file, sha256, origin, classes, reason, {", ".join(LABELS)} FROM (
        SELECT *, row_number() OVER (PARTITION BY sha256 ORDER BY origin = 'model', id DESC) AS place
        FROM labellings WHERE dataset = ?) WHERE place = 1"""
    return select_dataset(catalogue, sql, [name], [])
