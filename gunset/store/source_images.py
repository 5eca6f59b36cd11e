"""Where each file was found, and the labels that its source has given it."""

import json
from collections.abc import Iterable
from functools import partial

from gunset.core.dataset import Dataset
from gunset.core.executor import map_items
from gunset.core.files import file_stamp
from gunset.core.findings import Finding
from gunset.core.labels import Box
from gunset.store.catalogue import AMONG, Catalogue, among
from gunset.store.files import keep_file
from gunset.store.rows import LABELS, PROVENANCE, compare_rows, insert_images, quoted, select_dataset, to_rows
from gunset.store.schema import MIGRATIONS

_DETAILS = ("split", "group", *PROVENANCE)
_IMPORTED = (*LABELS, "covered")
_LATEST = "labellings.id = (SELECT max(id) FROM labellings WHERE sighting = sightings.id)"


def record_source(catalogue: Catalogue, key: str, stamp: str, dataset: Dataset, may_link: bool) -> None:
    """Store a source's images, then record it in one transaction. What it no longer holds is kept, as absent."""
    dataset = _store_files(catalogue, key, dataset, may_link)
    with catalogue.transaction():
        stale, changed = compare_rows(catalogue.connection.execute(_present("stamp"), [key]), dataset)
        insert_images(
            catalogue, "files", changed, ("sha256", "content", "width", "height"), {}, "ON CONFLICT DO NOTHING"
        )
        catalogue.connection.executemany(
            "UPDATE sightings SET present = 0 WHERE source_key = ? AND file = ?", ((key, file) for file in stale)
        )
        update = ", ".join(f'"{name}" = excluded."{name}"' for name in ("stamp", "present", *_DETAILS))
        columns, fixed = ("file", "sha256", "stamp", *_DETAILS), {"source_key": key, "present": 1}
        insert_images(catalogue, "sightings", changed, columns, fixed, f"ON CONFLICT DO UPDATE SET {update}")
        _append_changed_labels(catalogue, key, changed)
        details = json.dumps(dataset.classes), json.dumps(dataset.findings)
        catalogue.query(
            """INSERT INTO sources VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT
            DO UPDATE SET stamp = excluded.stamp, classes = excluded.classes, findings = excluded.findings""",
            *(key, stamp, *details, len(MIGRATIONS)),
        )


def _store_files(catalogue: Catalogue, key: str, dataset: Dataset, may_link: bool) -> Dataset:
    """Store the files that are new or have changed, and return the dataset with every `sha256` and `stamp`."""
    images = recall_checksums(catalogue, key, dataset.assign(sha256=None)).images
    is_new, checksums = images["sha256"].isna(), images[["sha256"]].assign(content=None)
    keep = partial(keep_file, catalogue.files_folder, may_link)
    if is_new.any():
        checksums[is_new] = list(map_items(keep, images["path"][is_new].tolist(), "Storing images"))
    return dataset.assign(**checksums, stamp=images["stamp"])


def recall_checksums(catalogue: Catalogue, key: str, dataset: Dataset) -> Dataset:
    """Return the dataset with each file's `stamp` and, where the source held it like that before, its `sha256`."""
    images = dataset.images
    stamps = list(map(file_stamp, images["path"].tolist()))
    sql = "SELECT file, stamp, sha256 FROM sightings WHERE source_key = ? AND present"
    known = {(file, old): sha256 for file, old, sha256 in catalogue.connection.execute(sql, [key])}
    rows = zip(images["file"].tolist(), stamps, images["sha256"].tolist(), strict=True)
    return dataset.assign(sha256=[known.get((file, stamp), given) for file, stamp, given in rows], stamp=stamps)


def _append_changed_labels(catalogue: Catalogue, key: str, dataset: Dataset) -> None:
    sql = f"""SELECT sightings.id, {quoted(_IMPORTED)} FROM sightings LEFT JOIN labellings ON {_LATEST}
        WHERE source_key = ? AND file = ? AND present"""
    rows = []
    for file, sha256, *labels in to_rows(dataset, ("file", "sha256", *_IMPORTED)):
        [(source_image, *latest)] = catalogue.query(sql, key, file)
        if labels != latest:
            rows.append((sha256, source_image, "import", *labels))
    catalogue.insert("labellings", ("sha256", "sighting", "origin", *_IMPORTED), rows)


def _present(*columns: str) -> str:
    """Return the query for a source's images with their latest labels, and these further columns."""
    own = ", ".join(f'sightings."{name}"' for name in ("file", "sha256", *columns, *_DETAILS))
    return f"""SELECT {own}, {quoted(_IMPORTED)}
        FROM sightings JOIN labellings ON {_LATEST} WHERE source_key = ? AND present"""


def load_source(catalogue: Catalogue, key: str, files: Iterable[str] | None = None) -> Dataset:
    only, listed = among("file", files)
    classes, findings = map(json.loads, catalogue.query("SELECT classes, findings FROM sources WHERE key = ?", key)[0])
    dataset = select_dataset(catalogue, f"{_present()} {only}", [key, *listed], classes)
    return dataset.noting(Finding(*row) for row in findings)


def imported_boxes(catalogue: Catalogue, checksums: list[str]) -> dict[str, list[Box]]:
    """Return the boxes that sources give these files now, under the sources' own labels."""
    sql = f"""SELECT sightings.sha256, boxes FROM sightings JOIN labellings ON {_LATEST}
        WHERE present AND sightings.sha256 {AMONG}"""
    return {
        sha256: [Box(*box) for box in json.loads(boxes)]
        for sha256, boxes in catalogue.query(sql, json.dumps(checksums))
    }
