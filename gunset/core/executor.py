"""The one seam through which work reaches other processes, on this machine or on a cluster."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import loky

from gunset.core.batches import Batch, Pool, WorkerDied, allowed_workers, map_batches, run_batch
from gunset.core.errors import GunsetError
from gunset.core.processes import ctrl_c_held, serve_parent
from gunset.core.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_POOL_PAYS_AFTER_S = 1.5  # Starting workers and their imports takes about half of this.
_TRIAL_S = 0.2
_STAYS_WARM_S, _WARM_SHARE = 5, 0.1  # Workers that have just had work are still there, and pay much sooner.
# Otherwise glibc returns each image's scratch arrays to the system, and faults them in again for the next.
_KEEP_MEMORY = {"MALLOC_TOP_PAD_": str(32 << 20)}
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

_cluster: ContextVar[Pool | None] = ContextVar("cluster", default=None)


@contextmanager
def using_workers(workers: int | None, scheduler: str | None = None) -> Iterator[None]:
    """Spread the work inside the block over this many processes, or over the workers of a Dask scheduler.

    None keeps the present choice.
    """
    if workers is not None and workers < 1:
        raise GunsetError(f"workers must be 1 or more, not {workers}.")
    with ExitStack() as stack:
        stack.callback(allowed_workers.reset, allowed_workers.set(workers or allowed_workers.get()))
        if scheduler is not None:
            from gunset.core.cluster import connect

            stack.callback(_cluster.reset, _cluster.set(stack.enter_context(connect(scheduler))))
        yield


def worker_count() -> int:
    """Return how many of this machine's cores may be used."""
    return allowed_workers.get() or loky.cpu_count()


def on_cluster() -> bool:
    return _cluster.get() is not None


def map_items(function: Callable[[Item], Result], items: Sequence[Item], description: str) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, and show progress.

    Without a cluster, work starts in this process, and moves to a pool once the rest looks long enough to pay for it.
    So `function` should live in a module that is quick to import, and take and return small values. Paths must be
    absolute, since workers have another current folder, and an item whose worker dies is run again.
    """
    if not items:
        return
    with progress(description, len(items)) as advance:
        pool, done, spent_s, workers = _cluster.get(), 0, 0.0, worker_count()
        while pool is None and done < len(items):
            start = time.perf_counter()
            result = function(items[done])
            spent_s += time.perf_counter() - start
            done += 1
            advance(1)
            yield result
            share = _WARM_SHARE if time.monotonic() - _LocalPool.last_used < _STAYS_WARM_S else 1
            rest_s = spent_s / done * (len(items) - done)
            if workers > 1 and spent_s > share * _TRIAL_S and rest_s > share * _POOL_PAYS_AFTER_S:
                pool = _LocalPool(workers)
        if pool is not None:
            for results in map_batches(pool, function, items, done, spent_s / done if done else None):
                advance(len(results))
                yield from results


class _LocalPool:
    batch_s = 0.2
    last_used = -math.inf

    def __init__(self, slots: int) -> None:
        self.slots = slots

    def submit(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Future[Batch]:
        try:
            executor = self._executor()
            with ctrl_c_held():
                return executor.submit(run_batch, function, items)
        except BrokenExecutor as error:
            failed: Future[Batch] = Future()
            failed.set_exception(error)
            return failed

    def result(self, future: Future[Batch]) -> Batch:
        try:
            batch = future.result()
            _LocalPool.last_used = time.monotonic()
            return batch
        except BrokenExecutor as error:
            raise WorkerDied from error
        except KeyboardInterrupt:
            self._executor().shutdown(kill_workers=True)
            raise

    def _executor(self) -> Any:
        # Unlike the standard pool, loky's needs no `__main__` guard in users' scripts, its idle workers exit,
        # and asking for it again replaces one that a dead worker has broken.
        return loky.get_reusable_executor(
            self.slots, initializer=serve_parent, initargs=(os.getpid(),), env=_ONE_THREAD | _KEEP_MEMORY
        )
