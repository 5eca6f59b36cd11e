"""The one seam through which work reaches other processes."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import loky

from gunset.core.errors import GunsetError
from gunset.core.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_POOL_PAYS_AFTER_S = 1.5  # Starting workers and their imports takes about half of this.
_BATCH_S = 0.2
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

_workers: ContextVar[int | None] = ContextVar("workers", default=None)


@contextmanager
def using_workers(workers: int | None) -> Iterator[None]:
    """Spread the work inside the block over this many processes; None keeps the present choice."""
    if workers is not None and workers < 1:
        raise GunsetError(f"workers must be 1 or more, not {workers}.")
    token = _workers.set(workers or _workers.get())
    try:
        yield
    finally:
        _workers.reset(token)


def worker_count() -> int:
    return _workers.get() or loky.cpu_count()


def map_items(function: Callable[[Item], Result], items: Sequence[Item], description: str) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, and show progress.

    Work starts in this process, and moves to the pool once the rest looks long enough to pay for it.
    So `function` should live in a module that is quick to import, and take and return small values.
    """
    if not items:
        return
    with progress(description, len(items)) as advance:
        workers, spent_s = worker_count(), 0.0
        for done, item in enumerate(items, start=1):
            start = time.perf_counter()
            result = function(item)
            spent_s += time.perf_counter() - start
            advance(1)
            yield result
            item_s = spent_s / done
            if workers > 1 and spent_s > _BATCH_S and item_s * (len(items) - done) > _POOL_PAYS_AFTER_S:
                for batch in _map_in_pool(function, items[done:], max(1, int(_BATCH_S / item_s)), workers):
                    advance(len(batch))
                    yield from batch
                return


def _map_in_pool(
    function: Callable[[Item], Result], items: Sequence[Item], batch_size: int, workers: int
) -> Iterator[list[Result]]:
    # Unlike the standard pool, loky's needs no `__main__` guard in users' scripts, and its idle workers exit.
    executor: Executor = loky.get_reusable_executor(workers, env=_ONE_THREAD)
    pending: deque[Future[list[Result]]] = deque()
    try:
        for start in range(0, len(items), batch_size):
            pending.append(executor.submit(_apply, function, items[start : start + batch_size]))
            if len(pending) > 3 * workers:  # Bounds the results that wait in memory.
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor as error:
        raise GunsetError("A worker process died, perhaps for lack of memory; try again with --workers 1.") from error
    finally:
        for future in pending:
            future.cancel()


def _apply(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]
