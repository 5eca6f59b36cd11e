"""The catalogue's tables, as the migrations that make them. A released migration never changes."""

import sqlite3
from pathlib import Path

from gunset.core.errors import GunsetError

_PROVENANCE = """
    source_id TEXT, url TEXT, page TEXT, licence TEXT, author TEXT,
    video TEXT, time REAL, gathered_at TEXT, tags TEXT"""
# `boxes` is JSON: a list of [label, x1, y1, x2, y2, crowd, difficult, uncertain, score, author].
_LABELS = "status TEXT NOT NULL, complete INTEGER NOT NULL, label TEXT, boxes TEXT NOT NULL"
_IMAGE = f"""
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
    dataset TEXT NOT NULL, {_IMAGE}, reason TEXT, twin TEXT, siblings TEXT, declared_group TEXT,
    PRIMARY KEY (dataset, file));
CREATE TABLE findings (dataset TEXT NOT NULL, step TEXT NOT NULL, kind TEXT NOT NULL, file TEXT, message TEXT NOT NULL);
CREATE INDEX findings_of_step ON findings (dataset, step);
CREATE TABLE versions (
    dataset TEXT NOT NULL, version INTEGER NOT NULL, grown_from INTEGER NOT NULL, digest TEXT NOT NULL,
    classes TEXT NOT NULL, class_map TEXT NOT NULL, settings TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (dataset, version));
CREATE TABLE frozen_pictures (
    dataset TEXT NOT NULL, first_version INTEGER NOT NULL, last_version INTEGER, {_IMAGE},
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

# Format 1 had no decisions. Labels added in one second by one author become one, numbered as the first of them.
_WAS_ANNOTATED = """origin = 'person' AND (dataset, sha256) IN (
    SELECT dataset, value FROM batches JOIN tasks ON batches.id = batch, json_each(json_insert(copies, '$[#]', sha256))
    WHERE applied IS NOT NULL)"""
_VERSION_2 = f"""
ALTER TABLE files ADD COLUMN content TEXT;
CREATE TABLE successors (content TEXT PRIMARY KEY, identity TEXT NOT NULL, pose TEXT) WITHOUT ROWID;
CREATE VIEW identities AS
    SELECT sha256, width, height, content, coalesce(identity, content, sha256) AS identity, pose
    FROM files LEFT JOIN successors USING (content);
ALTER TABLE sources ADD COLUMN first_format INTEGER NOT NULL DEFAULT 1;
ALTER TABLE sources ADD COLUMN private INTEGER NOT NULL DEFAULT 0;
ALTER TABLE memberships ADD COLUMN covered TEXT;
ALTER TABLE memberships ADD COLUMN modelled TEXT;

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY, dataset TEXT NOT NULL, command TEXT NOT NULL, subject TEXT, author TEXT, reason TEXT,
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE withdrawals (
    labelling INTEGER PRIMARY KEY REFERENCES labellings, decision INTEGER NOT NULL REFERENCES decisions);
ALTER TABLE labellings ADD COLUMN covered TEXT;
ALTER TABLE labellings ADD COLUMN decision INTEGER REFERENCES decisions;
ALTER TABLE labellings ADD COLUMN left_out TEXT;
ALTER TABLE labellings ADD COLUMN seen TEXT;
CREATE TEMP TABLE calls AS
    SELECT id, command, min(id) OVER (PARTITION BY dataset, origin, author, created_at, command) AS first FROM (
        SELECT *, iif({_WAS_ANNOTATED}, 'annotate pull', 'label') AS command FROM labellings WHERE dataset IS NOT NULL);
INSERT INTO decisions (id, dataset, command, author, created_at)
    SELECT id, dataset, command, author, created_at FROM calls JOIN labellings USING (id) WHERE id = first;
UPDATE labellings SET decision = first FROM calls WHERE calls.id = labellings.id;
DROP TABLE calls;
CREATE INDEX labellings_of_file ON labellings (sha256);
UPDATE labellings SET seen = (
    SELECT json_group_array(json(value)) FROM labellings AS imported, json_each(imported.boxes)
    WHERE imported.sha256 = labellings.sha256 AND imported.id < labellings.id AND imported.origin = 'import')
    WHERE origin = 'person';
INSERT OR IGNORE INTO withdrawals
    SELECT earlier.id, blank.decision FROM labellings AS blank
    JOIN labellings AS earlier ON (earlier.sha256, earlier.dataset) = (blank.sha256, blank.dataset)
    WHERE blank.origin = 'person' AND blank.status = 'unlabelled'
    AND earlier.origin = 'person' AND earlier.id <= blank.id;
DROP INDEX labellings_of_file;

ALTER TABLE marks RENAME TO marks_1;
CREATE TABLE marks (
    decision INTEGER NOT NULL REFERENCES decisions, sha256 TEXT NOT NULL REFERENCES files, field TEXT NOT NULL,
    value TEXT, PRIMARY KEY (decision, sha256, field));
INSERT INTO decisions (dataset, command) SELECT DISTINCT dataset, 'mark' FROM marks_1;
INSERT INTO marks
    SELECT id, sha256, field, value FROM decisions JOIN (
        SELECT dataset, sha256, 'verdict' AS field, verdict AS value FROM marks_1
        UNION ALL SELECT dataset, sha256, 'group', "group" FROM marks_1) USING (dataset)
    WHERE command = 'mark' AND value IS NOT NULL;
DROP TABLE marks_1;

ALTER TABLE tombstones ADD COLUMN content TEXT;
ALTER TABLE tombstones ADD COLUMN trace BLOB;
CREATE TABLE removed_videos (key TEXT PRIMARY KEY, size_bytes INTEGER);
CREATE TABLE lookalikes (sha256 TEXT NOT NULL, other TEXT NOT NULL, held_since INTEGER, PRIMARY KEY (sha256, other));
INSERT INTO lookalikes
    SELECT sha256, '', (SELECT coalesce(max(id), 0) FROM decisions) FROM tombstones
    WHERE fingerprint IS NULL AND sha256 NOT IN (SELECT sha256 FROM files);
DELETE FROM tombstones WHERE sha256 IN (SELECT sha256 FROM lookalikes);
UPDATE sources SET stamp = '' WHERE instr(findings, '"taken_down"') AND EXISTS (SELECT 1 FROM lookalikes)
"""

_VERSION_3 = """
ALTER TABLE decisions ADD COLUMN undoes INTEGER REFERENCES decisions;
CREATE UNIQUE INDEX undone_decisions ON decisions (undoes) WHERE undoes IS NOT NULL;
CREATE INDEX marks_of_file ON marks (sha256);
CREATE INDEX labellings_of_decision ON labellings (decision) WHERE decision IS NOT NULL;
CREATE INDEX files_of_content ON files (content);
DROP INDEX findings_of_step;
CREATE INDEX findings_of_file ON findings (dataset, step, file);

ALTER TABLE batches ADD COLUMN keys TEXT NOT NULL DEFAULT '{}';
ALTER TABLE tasks ADD COLUMN known TEXT NOT NULL DEFAULT 'null';
ALTER TABLE annotations ADD COLUMN owner INTEGER;
ALTER TABLE annotations ADD COLUMN basis TEXT
"""

MIGRATIONS = [_VERSION_1, _VERSION_2, _VERSION_3]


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


def is_outdated(connection: sqlite3.Connection) -> bool:
    return _version(connection) < len(MIGRATIONS)


def _version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]
