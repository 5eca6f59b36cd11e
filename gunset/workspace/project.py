"""Finding a workspace, and opening one of its datasets."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from gunset.core.checksums import digest
from gunset.core.errors import GunsetError, WorkspaceBusy, suggest
from gunset.core.file_names import safe_name
from gunset.core.files import PathLike, user_path
from gunset.core.progress import progress
from gunset.store.backup import backed_up
from gunset.store.catalogue import Catalogue, open_catalogue
from gunset.workspace.config import ConfigFile, DatasetConfig, ImportSource

CONFIG_NAME, STORE_NAME = "datasets.yaml", ".gunset"


class NamedSource(NamedTuple):
    """`key` names what it gathers, so that datasets share a source and a new licence does not fetch it again."""

    name: str
    key: str
    position: int
    settings: Any


@dataclass
class Project:
    """One dataset of an open workspace."""

    name: str
    file: ConfigFile
    catalogue: Catalogue
    stamps: dict[str, list[dict[str, str]]] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        return self.file.path.parent

    @property
    def store(self) -> Path:
        return self.root / STORE_NAME

    @property
    def config(self) -> DatasetConfig:
        return self.file.config.datasets[self.name]

    @property
    def report_path(self) -> Path:
        return self.root / "reports" / f"{safe_name(self.name)}.html"

    @cached_property
    def sources(self) -> list[NamedSource]:
        named: dict[str, NamedSource] = {}
        for position, source in enumerate(self.config.sources):
            is_import = isinstance(source, ImportSource)
            identity = (source.location, source.names) if is_import else (source.location, source.journal_key())
            name = stem = source.name or _default_name(source.location)
            while name in named:
                if source.name:
                    raise self.error(f"two sources are named {name}; rename one.", "sources", position, "name")
                name = f"{stem}-{len(named) + 1}" if name == stem else f"{name}+"
            named[name] = NamedSource(name, digest(is_import, identity)[:16], position, source)
        return list(named.values())

    def error(self, message: str, *place: str | int) -> GunsetError:
        return self.file.error(("datasets", self.name, *place), message)

    def result(self, step: str) -> dict[str, Any]:
        record = self.catalogue.step(self.name, step)
        return record.result if record else {}

    def is_done(self, step: str, key: str) -> bool:
        record = self.catalogue.step(self.name, step)
        return record is not None and record.key == key


def find_config(workspace: PathLike | None) -> ConfigFile:
    start = user_path(workspace or ".").resolve()
    for folder in [start] if workspace else [start, *start.parents]:
        if (folder / CONFIG_NAME).is_file():
            return ConfigFile(folder / CONFIG_NAME)
    raise GunsetError(f"There is no {CONFIG_NAME} in {start}; go to a workspace, or make one with 'gunset init DIR'.")


@contextmanager
def open_project(
    name: str, workspace: PathLike | None, *, writing: bool, patient: bool = True, backup: bool = True
) -> Iterator[Project]:
    with open_workspace(workspace, writing=writing, patient=patient, backup=backup) as (file, catalogue):
        if name not in file.config.datasets:
            raise file.error(["datasets"], f"no dataset is named '{name}'; {suggest(name, file.config.datasets)}")
        yield Project(name, file, catalogue)


@contextmanager
def open_workspace(
    workspace: PathLike | None, *, writing: bool, patient: bool = True, backup: bool = True
) -> Iterator[tuple[ConfigFile, Catalogue]]:
    """A writer waits its turn. A reader never waits, and sees the store as it was when it began.

    A writer that is not `patient` raises `WorkspaceBusy` after a second. Without `backup`, the next writer renews it.
    """
    file = find_config(workspace)
    store = file.path.parent / STORE_NAME
    with ExitStack() as stack:
        if writing:
            stack.enter_context(turn_to_write(store, patient))
        catalogue = stack.enter_context(open_catalogue(store))
        stack.enter_context(backed_up(catalogue, store, renew=backup) if writing else catalogue.transaction())
        yield file, catalogue


@contextmanager
def turn_to_write(store: Path, patient: bool = True) -> Iterator[None]:
    store.mkdir(exist_ok=True)
    lock = FileLock(store / "lock")  # The system frees it when its holder dies.
    try:
        lock.acquire(timeout=0 if patient else 1)
    except Timeout:
        if not patient:
            raise WorkspaceBusy("Waiting for another gunset command in this workspace") from None
        with progress("Waiting for another gunset command in this workspace") as advance:
            while not lock.is_locked:
                with suppress(Timeout):
                    lock.acquire(timeout=1)
                advance(0)
    try:
        yield
    finally:
        lock.release()


def _default_name(location: str) -> str:
    parts = [part for part in location.replace("\\", "/").split("/") if part.strip(".")] or ["source"]
    return safe_name(parts[1].partition(":")[0] if "://" in location else parts[-1])
