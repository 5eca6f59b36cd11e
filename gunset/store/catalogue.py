"""The SQLite file, and the small records in it: steps, findings, marks and computed values."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.store.schema import migrate


class Step(NamedTuple):
    """`key` is a digest of what the step was given; the step is due when that changes."""

    key: str
    result: dict[str, Any]


class Mark(NamedTuple):
    verdict: str | None = None
    group: str | None = None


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

    def findings(self, dataset: str, step: str) -> list[Finding]:
        sql = "SELECT kind, file, message FROM findings WHERE dataset = ? AND step = ? ORDER BY rowid"
        return [Finding(*row) for row in self.query(sql, dataset, step)]

    def marks(self, dataset: str) -> dict[str, Mark]:
        rows = self.query('SELECT sha256, verdict, "group" FROM marks WHERE dataset = ?', dataset)
        return {sha256: Mark(*mark) for sha256, *mark in rows}

    def set_marks(self, dataset: str, marks: Mapping[str, Mark]) -> None:
        with self.transaction():
            for sha256, mark in marks.items():
                self.query("REPLACE INTO marks VALUES (?, ?, ?, ?)", dataset, sha256, *mark)
            self.query('DELETE FROM marks WHERE verdict IS NULL AND "group" IS NULL')

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]:
        sql = "SELECT key, value FROM computed WHERE method = ? AND key IN (SELECT value FROM json_each(?))"
        return dict(self.query(sql, method, json.dumps(list(keys))))

    def save(self, method: str, values: Mapping[str, bytes]) -> None:
        rows = ((method, key, value) for key, value in values.items())
        self.insert("computed", ("method", "key", "value"), rows, "ON CONFLICT DO UPDATE SET value = excluded.value")


@contextmanager
def open_catalogue(folder: Path) -> Iterator[Catalogue]:
    path = folder / "catalogue.sqlite"
    folder.mkdir(exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
                connection.execute(f"PRAGMA {pragma}")
            migrate(connection, path)
            yield Catalogue(connection, folder)
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        raise GunsetError(f"{path}: {error}; check the disk's free space and permissions, or restore it.") from error
