"""A `Cache` for commands that have no workspace."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import platformdirs

from gunset.core.errors import GunsetError


class MemoryCache:
    """It lasts for one command, in which an ensemble asks for its members' predictions again."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, str], bytes] = {}

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]:
        return {key: self._values[method, key] for key in keys if (method, key) in self._values}

    def save(self, method: str, values: Mapping[str, bytes]) -> None:
        self._values.update({(method, key): value for key, value in values.items()})


class UserCache:
    """It lies in the user's cache folder."""

    def __init__(self) -> None:
        self.path = platformdirs.user_cache_path("gunset") / "results.sqlite"

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]:
        with self._open() as connection:
            sql = "SELECT key, value FROM results WHERE method = ? AND key = ?"
            return dict(row for key in keys for row in connection.execute(sql, (method, key)))

    def save(self, method: str, values: Mapping[str, bytes]) -> None:
        with self._open() as connection:
            connection.executemany(
                "REPLACE INTO results VALUES (?, ?, ?)", ((method, *item) for item in values.items())
            )

    def forget(self, checksums: Iterable[str]) -> None:
        """Erase what was computed from these pictures."""
        if self.path.exists():
            with self._open() as connection:
                connection.execute("PRAGMA secure_delete = ON")
                connection.executemany("DELETE FROM results WHERE instr(key, ?)", ((sha256,) for sha256 in checksums))

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
                connection.execute("CREATE TABLE IF NOT EXISTS results (method, key, value, PRIMARY KEY (method, key))")
                yield connection
        except (sqlite3.Error, OSError) as error:
            raise GunsetError(
                f"The cache {self.path} cannot be used ({error}); delete it, or add --no-cache."
            ) from error
