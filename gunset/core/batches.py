"""Sending items to a pool in batches, and finishing them when a worker dies."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Protocol

from gunset.core.errors import GunsetError

_BATCHES_PER_SLOT = 3  # Keeps each worker busy, and bounds the results that wait in memory.
_MOST_ITEMS = 2_000
_TRIES_ALONE = 2

allowed_workers: ContextVar[int | None] = ContextVar("workers", default=None)


class Batch(NamedTuple):
    results: list[Any]
    seconds: float


class WorkerDied(Exception):
    """The batch was lost with a worker, which it may or may not have killed."""


class Pool(Protocol):
    """`slots` batches run at once, and one of about `batch_s` seconds is worth sending."""

    batch_s: float
    slots: int

    def submit(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Any: ...

    def result(self, future: Any) -> Batch: ...


def run_batch(function: Callable[[Any], Any], items: Sequence[Any]) -> Batch:
    """What a worker runs. It is one core's share of the work, so it starts no workers of its own."""
    start, before = time.perf_counter(), allowed_workers.set(1)
    try:
        return Batch([function(item) for item in items], time.perf_counter() - start)
    finally:
        allowed_workers.reset(before)


def map_batches(
    pool: Pool, function: Callable[[Any], Any], items: Sequence[Any], start: int, item_s: float | None
) -> Iterator[list[Any]]:
    """Yield the results from item `start` on, in order. Batches are sized by how long the latest items took."""
    pending: deque[tuple[Sequence[Any], Any]] = deque()
    most = _MOST_ITEMS if item_s else 1
    try:
        while pending or start < len(items):
            while start < len(items) and len(pending) < _BATCHES_PER_SLOT * pool.slots:
                fair_share = (len(items) - start) // pool.slots
                size = max(1, min(int(pool.batch_s / item_s), fair_share, most)) if item_s else 1
                batch = items[start : start + size]
                pending.append((batch, pool.submit(function, batch)))
                start += size
            if finished := _wait(pool, pending[0][1]):
                pending.popleft()
                item_s = finished.seconds / len(finished.results)
                most = min(4 * len(finished.results), _MOST_ITEMS)  # One quick item says little of the next.
                yield finished.results
                continue
            # With nothing else running, a second death is the fault of the batch in hand.
            for batch, finished in [(batch, _wait(pool, future)) for batch, future in pending]:
                yield finished.results if finished else _run_again(pool, function, batch)
            pending.clear()
    finally:
        for _, future in pending:
            future.cancel()


def paths_in(value: Any) -> Iterator[str]:
    """Yield the absolute paths in an item, or among a function's bound arguments."""
    if isinstance(value, str | os.PathLike):
        if os.path.isabs(value):
            yield os.fspath(value)
    elif isinstance(value, partial):
        yield from paths_in([*value.args, *value.keywords.values()])
    elif isinstance(value, tuple | list):
        for part in value:
            yield from paths_in(part)


def _wait(pool: Pool, future: Any) -> Batch | None:
    try:
        return pool.result(future)
    except WorkerDied:
        return None


def _run_again(pool: Pool, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    for _ in range(_TRIES_ALONE if len(items) == 1 else 1):
        if finished := _wait(pool, pool.submit(function, items)):
            return finished.results
    if len(items) > 1:
        middle = len(items) // 2
        return _run_again(pool, function, items[:middle]) + _run_again(pool, function, items[middle:])
    culprit = " or ".join(filter(os.path.isfile, paths_in(items))) or f"{items[0]!r:.200}"
    raise GunsetError(
        f"A worker process died each time it was given {culprit}; give the workers more memory, or take that file out."
    )
