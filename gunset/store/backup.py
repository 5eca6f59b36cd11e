"""A second copy of the catalogue's records, since nothing could give back labels, marks and splits."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from gunset.core.checksums import checksum_or_none, file_sha256
from gunset.core.files import write_atomically
from gunset.store.catalogue import BACKUP, CATALOGUE, PAGE_CACHE, Catalogue
from gunset.store.schema import migrate

SET_ASIDE = "catalogue.damaged"
# The backup's checksum. It is there only while the catalogue has not changed since the backup was made.
_SEAL = "backup.sha256"
_RECOMPUTABLE = {"computed"}


@contextmanager
def backed_up(catalogue: Catalogue, store: Path, renew: bool = True) -> Iterator[None]:
    """Renew the backup if the block ends well and has changed anything."""
    seal, lifted = store / _SEAL, store / f"{_SEAL}.lifted"
    if was_sealed := seal.exists():
        seal.replace(lifted)
    try:
        yield
    finally:
        if was_sealed and not catalogue.connection.total_changes:
            lifted.replace(seal)
    if renew and not seal.exists():
        # The command's own work is done, so a full disk only leaves this to the next command.
        with suppress(OSError, sqlite3.OperationalError):
            write_backup(store)
            lifted.unlink(missing_ok=True)


def write_backup(store: Path) -> None:
    partial = store / f".{BACKUP}.partial"
    partial.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(partial, isolation_level=None)) as copy:
            copy.execute("PRAGMA journal_mode = MEMORY")
            copy.execute(f"PRAGMA {PAGE_CACHE}")
            migrate(copy, partial)
            copy.execute("ATTACH ? AS live", [str(store / CATALOGUE)])
            with copy:
                copy.execute("BEGIN")
                for table in _tables(copy):
                    copy.execute(f"INSERT INTO main.{table} SELECT * FROM live.{table}")
            if (verdict := copy.execute("PRAGMA main.quick_check").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)  # Damage must not reach the one good copy.
        partial.replace(store / BACKUP)
    finally:
        partial.unlink(missing_ok=True)
    write_atomically(store / _SEAL, file_sha256(store / BACKUP).encode())


def read_seal(store: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return (store / _SEAL).read_bytes()
    return None


def backup_matches(store: Path, seal: bytes) -> bool:
    return (checksum_or_none(str(store / BACKUP)) or "").encode() == seal


def changed_table(catalogue: Catalogue, store: Path) -> str | None:
    """Return a table whose rows differ from the backup's. SQLite alone would not notice a changed value."""
    with closing(sqlite3.connect(store / BACKUP)) as copy:
        if copy.execute("PRAGMA user_version").fetchall() != catalogue.query("PRAGMA user_version"):
            return None
        for table in _tables(copy):
            ours, theirs = (each.execute(f"SELECT * FROM {table}") for each in (catalogue.connection, copy))
            while (rows := ours.fetchmany(1000)) == theirs.fetchmany(1000):
                if not rows:
                    break
            else:
                return table
    return None


def restore_backup(store: Path) -> None:
    """Put the backup in the catalogue's place, and set the damaged files aside."""
    partial = shutil.copyfile(store / BACKUP, store / f".{CATALOGUE}.partial")
    for ending in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            (store / f"{CATALOGUE}{ending}").replace(store / f"{SET_ASIDE}{ending}")
    partial.replace(store / CATALOGUE)


def _tables(connection: sqlite3.Connection) -> list[str]:
    sql = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    return [name for (name,) in connection.execute(sql).fetchall() if name not in _RECOMPUTABLE]
