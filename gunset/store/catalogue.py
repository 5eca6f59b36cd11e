"""The SQLite file, and the small records in it: steps, findings and computed values."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.store.schema import is_outdated, migrate

CATALOGUE, BACKUP = "catalogue.sqlite", "backup.sqlite"
AMONG = "IN (SELECT value FROM json_each(?))"  # Its parameter is a JSON list.
PAGE_CACHE = "cache_size = -65536"  # 64 MB: keys are checksums, so lookups are scattered.
_REMEDIES = {
    **dict.fromkeys((sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR), "free some space on its disk"),
    **dict.fromkeys((sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM), "make it writable"),
    **dict.fromkeys((sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED), "close the program that has it open"),
}


class DamagedCatalogue(GunsetError):
    def __init__(self, folder: Path, cause: str) -> None:
        self.cause = " ".join(cause.split())[:100]
        super().__init__(f"{folder / CATALOGUE} is damaged ({self.cause}); run 'gunset verify --repair'.")


class Step(NamedTuple):
    """`key` is a digest of what the step was given; the step is due when that changes."""

    key: str
    result: dict[str, Any]


class Catalogue:
    """It is also a `Cache`."""

    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self.connection = connection
        self.files_folder = folder / "files"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the block's writes happen together, and its reads see one moment. Blocks may nest."""
        if self.connection.in_transaction:
            yield
            return
        with self.connection:
            self.connection.execute("BEGIN")
            yield

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        return self.connection.execute(sql, parameters).fetchall()

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], on_conflict: str = "") -> None:
        names, slots = ", ".join(f'"{column}"' for column in columns), ", ".join("?" * len(columns))
        with self.transaction():
            self.connection.executemany(f"INSERT INTO {table} ({names}) VALUES ({slots}) {on_conflict}", rows)

    def step(self, dataset: str, step: str) -> Step | None:
        rows = self.query("SELECT key, result FROM steps WHERE dataset = ? AND step = ?", dataset, step)
        return Step(rows[0][0], json.loads(rows[0][1])) if rows else None

    def record_step(self, dataset: str, step: str, record: Step, findings: Iterable[Finding] = ()) -> None:
        with self.transaction():
            self.query("REPLACE INTO steps VALUES (?, ?, ?, ?)", dataset, step, record.key, json.dumps(record.result))
            self.query("DELETE FROM findings WHERE dataset = ? AND step = ?", dataset, step)
            self.insert("findings", ("dataset", "step", *Finding._fields), ((dataset, step, *f) for f in findings))

    def amend_step(
        self,
        dataset: str,
        step: str,
        result: dict[str, Any],
        files: Iterable[str],
        kinds: Sequence[str],
        findings: Iterable[Finding],
    ) -> None:
        """Replace a step's result and, for some files, its findings of some kinds. Its key stays."""
        with self.transaction():
            self.query("UPDATE steps SET result = ? WHERE dataset = ? AND step = ?", json.dumps(result), dataset, step)
            sql = f"DELETE FROM findings WHERE dataset = ? AND step = ? AND file {AMONG} AND kind {AMONG}"
            self.query(sql, dataset, step, json.dumps(list(files)), json.dumps(kinds))
            rows = ((dataset, step, *finding) for finding in findings if finding.kind in kinds)
            self.insert("findings", ("dataset", "step", *Finding._fields), rows)

    def findings(self, dataset: str, step: str, files: Iterable[str] | None = None) -> list[Finding]:
        only, listed = among("file", files)
        sql = f"SELECT kind, file, message FROM findings WHERE dataset = ? AND step = ? {only} ORDER BY rowid"
        return [Finding(*row) for row in self.query(sql, dataset, step, *listed)]

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]:
        sql = f"SELECT key, CAST(value AS BLOB) FROM computed WHERE method = ? AND key {AMONG}"
        return {
            key: self._checked(value) for key, value in self.connection.execute(sql, (method, json.dumps(list(keys))))
        }

    def save(self, method: str, values: Mapping[str, bytes]) -> None:
        rows = ((method, key, _crc(value) + value) for key, value in values.items())
        self.insert("computed", ("method", "key", "value"), rows, "ON CONFLICT DO UPDATE SET value = excluded.value")

    def check_computed(self) -> None:
        for (value,) in self.connection.execute("SELECT CAST(value AS BLOB) FROM computed"):
            self._checked(value)

    def _checked(self, stored: bytes) -> bytes:
        """These values are not in the backup, so each starts with a checksum of its own."""
        if stored[:4] != _crc(value := stored[4:]):
            raise DamagedCatalogue(self.files_folder.parent, "a computed value fails its checksum")
        return value


def among(column: str, values: Iterable[str] | None) -> tuple[str, list[str]]:
    """Return a further condition for a query, and its parameters. Without `values` there is none."""
    return ("", []) if values is None else (f"AND {column} {AMONG}", [json.dumps(list(values))])


def _crc(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(4)


@contextmanager
def open_catalogue(folder: Path) -> Iterator[Catalogue]:
    path = folder / CATALOGUE
    folder.mkdir(exist_ok=True)
    if (folder / BACKUP).exists() and not (path.exists() and path.stat().st_size):
        raise DamagedCatalogue(folder, "it is missing or empty")  # SQLite would start a new one without a word.
    try:
        with closing(_connect(path)) as connection:
            migrate(connection, path)
            yield Catalogue(connection, folder)
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        if remedy := _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
            raise GunsetError(f"{path}: {error}; {remedy}, and run the command again.") from error
        raise DamagedCatalogue(folder, str(error)) from error


def _connect(path: Path) -> sqlite3.Connection:
    if not os.access(path.parent, os.W_OK):
        # Even a reader makes files beside a catalogue in WAL mode, unless they are there or it is told not to.
        mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        connection = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, isolation_level=None)
        if is_outdated(connection):  # It cannot be migrated where it lies.
            with closing(connection) as original:
                original.backup(connection := sqlite3.connect("", isolation_level=None))
        return connection
    connection = sqlite3.connect(path, timeout=60, isolation_level=None)
    try:
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON", PAGE_CACHE):
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()  # Windows cannot move a damaged file aside while it is open.
        raise
    return connection
