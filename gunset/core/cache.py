"""Keeping what was computed for an image: in a workspace, a temporary file or the user's cache folder."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, NamedTuple, Protocol

import platformdirs

from gunset.core.errors import GunsetError
from gunset.core.executor import Result, map_items

_SAVE_EVERY = 500


class Cache(Protocol):
    """Bytes by method and key. `method` names the version and settings; a key is made of images' SHA-256."""

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]: ...

    def save(self, method: str, values: Mapping[str, bytes]) -> None: ...


class SqliteCache:
    """A `Cache` with a database to itself."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("CREATE TABLE IF NOT EXISTS results (method, key, value, PRIMARY KEY (method, key))")

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]:
        sql = "SELECT key, value FROM results WHERE method = ? AND key = ?"
        return dict(row for key in keys for row in self._connection.execute(sql, (method, key)))

    def save(self, method: str, values: Mapping[str, bytes]) -> None:
        with self._connection:
            self._connection.executemany(
                "REPLACE INTO results VALUES (?, ?, ?)", ((method, *item) for item in values.items())
            )


class _TemporaryCache(SqliteCache):
    def save(self, method: str, values: Mapping[str, bytes]) -> None:
        try:
            super().save(method, values)
        except sqlite3.OperationalError as error:
            raise GunsetError(
                f"The temporary folder cannot be used ({error}); free some space, or set TMPDIR."
            ) from error


@contextmanager
def temporary_cache() -> Iterator[Cache]:
    """Yield a place for what would not fit in memory. Its file has no name, so not even a kill leaves it behind."""
    with closing(sqlite3.connect("")) as connection:
        yield _TemporaryCache(connection)


class _Overlay(NamedTuple):
    kept: Cache
    scratch: Cache

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]:
        keys = list(keys)
        return self.kept.load(method, keys) | self.scratch.load(method, keys)

    def save(self, method: str, values: Mapping[str, bytes]) -> None:
        self.scratch.save(method, values)


@contextmanager
def read_through(cache: Cache) -> Iterator[Cache]:
    """Yield a cache that reads this one and leaves it alone, for files of which no view may be kept."""
    with temporary_cache() as scratch:
        yield _Overlay(cache, scratch)


def compute_cached(
    function: Callable[[Any], bytes],
    items: Mapping[str, Any],
    method: str,
    cache: Cache | None,
    description: str,
    prepare: Callable[[Any], Any] | None = None,
) -> dict[str, bytes]:
    """Return `function(item)` by key, computing only what the cache lacks and saving it as it comes.

    `prepare` turns an item into the function's argument at the last moment, so that few of those are in memory.
    """
    values = cache.load(method, items) if cache else {}
    missing = [key for key in items if key not in values]
    arguments = [items[key] for key in missing]
    for chunk in compute_in_chunks(
        function, missing, _Prepared(arguments, prepare) if prepare else arguments, description
    ):
        values |= chunk
        if cache:
            cache.save(method, chunk)
    return values


def compute_in_chunks(
    function: Callable[[Any], Result], keys: Sequence[str], items: Sequence[Any], description: str
) -> Iterator[dict[str, Result]]:
    """Yield the results by key, in chunks that are worth saving."""
    results = zip(keys, map_items(function, items, description), strict=True)
    while chunk := dict(islice(results, _SAVE_EVERY)):
        yield chunk


class _Prepared(Sequence[Any]):
    def __init__(self, items: Sequence[Any], prepare: Callable[[Any], Any]) -> None:
        self._items, self._prepare = items, prepare

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, at: Any) -> Any:
        return list(map(self._prepare, self._items[at])) if isinstance(at, slice) else self._prepare(self._items[at])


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
