"""The catalogue's tables, as the migrations that make them. A released migration never changes."""

import sqlite3
from pathlib import Path

from gunset.core.errors import GunsetError

_PROVENANCE = """
    source_id TEXT, url TEXT, page TEXT, licence TEXT, author TEXT,
    video TEXT, time REAL, gathered_at TEXT, tags TEXT"""
# `boxes` is JSON: a list of [label, x1, y1, x2, y2, crowd, difficult, uncertain, score, author].
_LABELS = "status TEXT NOT NULL, complete INTEGER NOT NULL, label TEXT, boxes TEXT NOT NULL"
_PICTURE = f"""
    file TEXT NOT NULL, sha256 TEXT NOT NULL REFERENCES files, source TEXT NOT NULL, split TEXT, "group" TEXT NOT NULL,
    {_LABELS}, labelled_by TEXT, {_PROVENANCE}"""

_VERSION_1 = f"""
CREATE TABLE files (sha256 TEXT PRIMARY KEY, width INTEGER NOT NULL, height INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE sources (key TEXT PRIMARY KEY, stamp TEXT NOT NULL, classes TEXT NOT NULL, findings TEXT NOT NULL);
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY, source_key TEXT NOT NULL, file TEXT NOT NULL, sha256 TEXT NOT NULL REFERENCES files,
    stamp TEXT NOT NULL, present INTEGER NOT NULL, split TEXT, "group" TEXT NOT NULL, {_PROVENANCE},
    UNIQUE (source_key, file, sha256));
CREATE TABLE labellings (
    id INTEGER PRIMARY KEY, sha256 TEXT NOT NULL REFERENCES files, sighting INTEGER REFERENCES sightings, dataset TEXT,
    origin TEXT NOT NULL CHECK (origin IN ('import', 'person', 'model')), author TEXT, classes TEXT,
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, reason TEXT, {_LABELS});
CREATE INDEX labellings_of_sighting ON labellings (sighting, id);
CREATE INDEX labellings_of_dataset ON labellings (dataset, sha256, id) WHERE dataset IS NOT NULL;
CREATE TABLE marks (
    dataset TEXT NOT NULL, sha256 TEXT NOT NULL REFERENCES files, verdict TEXT, "group" TEXT,
    PRIMARY KEY (dataset, sha256));
CREATE TABLE memberships (
    dataset TEXT NOT NULL, {_PICTURE}, reason TEXT, twin TEXT, siblings TEXT, declared_group TEXT,
    PRIMARY KEY (dataset, file));
CREATE TABLE findings (dataset TEXT NOT NULL, step TEXT NOT NULL, kind TEXT NOT NULL, file TEXT, message TEXT NOT NULL);
CREATE INDEX findings_of_step ON findings (dataset, step);
CREATE TABLE versions (
    dataset TEXT NOT NULL, version INTEGER NOT NULL, grown_from INTEGER NOT NULL, digest TEXT NOT NULL,
    classes TEXT NOT NULL, class_map TEXT NOT NULL, settings TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (dataset, version));
CREATE TABLE frozen_pictures (
    dataset TEXT NOT NULL, first_version INTEGER NOT NULL, last_version INTEGER, {_PICTURE},
    PRIMARY KEY (dataset, file, first_version), FOREIGN KEY (dataset, first_version) REFERENCES versions);
CREATE VIEW version_pictures AS
    SELECT version, frozen_pictures.* FROM versions JOIN frozen_pictures USING (dataset)
    WHERE version BETWEEN first_version AND coalesce(last_version, version);
CREATE TABLE batches (
    id INTEGER PRIMARY KEY, dataset TEXT NOT NULL, name TEXT NOT NULL, purpose TEXT NOT NULL, marker TEXT NOT NULL,
    classes TEXT NOT NULL, server TEXT NOT NULL, sent INTEGER NOT NULL, projects TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, UNIQUE (dataset, name));
CREATE TABLE tasks (
    batch INTEGER NOT NULL REFERENCES batches, sha256 TEXT NOT NULL REFERENCES files, file TEXT NOT NULL,
    shown TEXT NOT NULL, note TEXT NOT NULL, wanted INTEGER NOT NULL, copies TEXT NOT NULL,
    on_server TEXT NOT NULL DEFAULT 'to_do', state TEXT NOT NULL DEFAULT 'to_do', applied TEXT,
    PRIMARY KEY (batch, sha256));
CREATE TABLE annotations (
    batch INTEGER NOT NULL, sha256 TEXT NOT NULL, stage TEXT NOT NULL CHECK (stage IN ('first', 'review')),
    number INTEGER NOT NULL, user INTEGER NOT NULL, created_at TEXT NOT NULL, updated_at TEXT NOT NULL, seconds REAL,
    skipped INTEGER NOT NULL, result TEXT NOT NULL,
    UNIQUE (batch, sha256, stage, number, updated_at, skipped, result), FOREIGN KEY (batch, sha256) REFERENCES tasks);
CREATE TABLE annotators (
    batch INTEGER NOT NULL REFERENCES batches, user INTEGER NOT NULL, email TEXT NOT NULL, PRIMARY KEY (batch, user));
CREATE TABLE runs (
    dataset TEXT NOT NULL, version INTEGER NOT NULL, folder TEXT NOT NULL, PRIMARY KEY (dataset, version, folder),
    FOREIGN KEY (dataset, version) REFERENCES versions);
CREATE TABLE releases (
    dataset TEXT NOT NULL, number INTEGER NOT NULL, version INTEGER NOT NULL, digest TEXT NOT NULL,
    folder TEXT NOT NULL, date TEXT NOT NULL DEFAULT CURRENT_DATE, PRIMARY KEY (dataset, number),
    FOREIGN KEY (dataset, version) REFERENCES versions);
CREATE TABLE tombstones (
    sha256 TEXT PRIMARY KEY, fingerprint TEXT, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE steps (
    dataset TEXT NOT NULL, step TEXT NOT NULL, key TEXT NOT NULL, result TEXT NOT NULL, PRIMARY KEY (dataset, step));
CREATE TABLE computed (method TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (method, key))
"""

MIGRATIONS = [_VERSION_1]


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Bring the catalogue to the newest format, wholly or not at all."""
    if _version(connection) == len(MIGRATIONS):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        version = _version(connection)  # Another process may have got here first.
        if version > len(MIGRATIONS):
            raise GunsetError(f"{path} is in format {version}, newer than this gunset's {len(MIGRATIONS)}; upgrade it.")
        for migration in MIGRATIONS[version:]:
            for statement in migration.split(";"):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]
