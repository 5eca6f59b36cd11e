"""The workers of a Dask scheduler, as a pool."""

import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import gunset
from gunset.core.batches import Batch, WorkerDied, paths_in, run_batch
from gunset.core.errors import GunsetError

try:
    import cloudpickle
    import distributed
except ImportError as error:
    raise GunsetError("A scheduler needs Dask; run 'pip install distributed'.") from error

_CONNECT_S = 10
_FIRST_WORKER_S = 10
_WITHOUT_WORKERS_S = 60  # Long enough for a worker that died to be started again.
_POLL_S = 2


@contextmanager
def connect(address: str) -> Iterator["Cluster"]:
    try:
        # Given no host, Dask would look in its own settings, or start a cluster.
        if not distributed.comm.get_address_host_port(address, strict=False)[0].strip():
            raise ValueError("it names no host")
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GunsetError(
            f"No Dask scheduler answers at '{address}' ({error}); "
            "give the address that 'dask scheduler' prints, such as tcp://head:8786."
        ) from error
    with client:
        cluster = Cluster(client, address)
        cluster.require_workers(_FIRST_WORKER_S)
        cluster.require_our_version()
        yield cluster


class Cluster:
    batch_s = 1.0  # The scheduler spends some milliseconds on each, however many workers there are.

    def __init__(self, client: distributed.Client, address: str) -> None:
        self._client, self._address = client, address
        self.slots, self._counted_at = 1, 0.0

    def require_workers(self, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        while not (slots := sum(self._ask(self._client.nthreads).values())):
            if time.monotonic() > deadline:
                raise GunsetError(
                    f"The scheduler at {self._address} has no workers; start some with 'dask worker {self._address}'."
                )
            time.sleep(0.2)
        self.slots, self._counted_at = slots, time.monotonic()

    def require_our_version(self) -> None:
        def version() -> str | None:  # A nested function travels by value, so it runs where gunset is missing.
            with suppress(ImportError):
                return __import__("gunset").__version__
            return None

        found = {"The scheduler": self._ask(self._client.run_on_scheduler, version)}
        workers = self._ask(self._client.run, version, on_error="ignore")
        for who, theirs in (found | {f"The worker {address}": theirs for address, theirs in workers.items()}).items():
            _require_version(who, theirs, gunset.__version__)

    def submit(self, function: Callable[[Any], Any], items: Sequence[Any]) -> distributed.Future:
        landmarks = {os.path.dirname(path): path for path in paths_in([function, *items])}.values()
        # As bytes, Dask neither searches the items for tasks nor imports their modules on the scheduler.
        work = cloudpickle.dumps((function, items))
        arguments = gunset.__version__, list(map(_nearest_existing, landmarks)), work
        return self._ask(self._client.submit, _run_checked, *arguments, pure=False)

    def result(self, future: distributed.Future) -> Batch:
        while True:
            if time.monotonic() > self._counted_at + _POLL_S:
                self.require_workers(_WITHOUT_WORKERS_S)
            try:
                outcome = self._ask(future.result, _POLL_S)
            except TimeoutError:
                continue
            except distributed.KilledWorker as error:
                raise WorkerDied from error
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

    def _ask(self, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            if self._client.status != "running":
                raise ConnectionError
            return call(*arguments, **options)
        except TimeoutError:
            raise
        except (CancelledError, OSError) as error:
            raise GunsetError(f"The scheduler at {self._address} stopped answering; start it and run again.") from error


def _run_checked(version: str, landmarks: list[str], work: bytes) -> Batch | Exception:
    """Run a batch, unless this worker would get it wrong: to one without the files, every image is unreadable.

    Workers can join at any time, so each batch checks. Its error is returned, to be told from a failure of Dask's.
    """
    who = f"The worker {distributed.get_worker().address}"
    try:
        _require_version(who, gunset.__version__, version)
        if missing := next((path for path in landmarks if not os.path.exists(path)), None):
            raise GunsetError(
                f"{who} cannot see {missing}; keep the input and the output on a file system that every worker "
                "mounts at the same path. A zip is unpacked under TMPDIR."
            )
        return run_batch(*pickle.loads(work))
    except (GunsetError, OSError) as error:
        return error


def _require_version(who: str, theirs: str | None, ours: str) -> None:
    if theirs != ours:
        raise GunsetError(f"{who} has {f'gunset {theirs}' if theirs else 'no gunset'}; install gunset {ours} there.")


def _nearest_existing(path: str) -> str:
    while not os.path.exists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path
