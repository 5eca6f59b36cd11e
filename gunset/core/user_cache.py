"""A `Cache` for commands that have no workspace, in the user's cache folder."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import platformdirs

from gunset.core.cache import SqliteCache
from gunset.core.errors import GunsetError


class UserCache:
    def __init__(self) -> None:
        self.path = platformdirs.user_cache_path("gunset") / "results.sqlite"

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]:
        with self._open() as connection:
            return SqliteCache(connection).load(method, keys)

    def save(self, method: str, values: Mapping[str, bytes]) -> None:
        with self._open() as connection:
            SqliteCache(connection).save(method, values)

    def forget(self, checksums: Iterable[str]) -> None:
        """Erase what was computed from these images."""
        if self.path.exists():
            with self._open() as connection:
                SqliteCache(connection)  # A run that was killed early may have left no table.
                connection.execute("PRAGMA secure_delete = ON")
                connection.executemany("DELETE FROM results WHERE instr(key, ?)", ((sha256,) for sha256 in checksums))

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
                yield connection
        except (sqlite3.Error, OSError) as error:
            raise GunsetError(
                f"The cache {self.path} cannot be used ({error}); delete it, or add --no-cache."
            ) from error
