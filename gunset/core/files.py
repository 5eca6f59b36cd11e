"""Writing files and folders so that a crash never leaves half of one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gunset.core.errors import GunsetError

if TYPE_CHECKING:
    from gunset.core.dataset import Data

PathLike = str | os.PathLike[str]

_UNFINISHED = ".gunset.partial"
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"}


def user_path(path: PathLike) -> Path:
    """Return a path as a user gave it, with `~` for their home."""
    if not isinstance(path, str | os.PathLike):
        remedy = "save it with .write(folder), and name that" if hasattr(path, "origin") else "name one file or folder"
        raise GunsetError(f"A path is needed here, and not a {type(path).__name__}; {remedy}.")
    return Path(os.path.expanduser(path))  # Path.expanduser raises on an unknown user.


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_litter(name: str) -> bool:
    """Say whether a file is one that a system or an editor leaves wherever it has looked."""
    name = name.lower()
    return name in _LITTER or name.startswith(("._", ".ds_store", "~$"))


def require_new_folder(folder: Path) -> None:
    names = (child.name for child in folder.iterdir())
    if folder.exists() and (not folder.is_dir() or any(name != _UNFINISHED and not is_litter(name) for name in names)):
        raise GunsetError(f"{folder} already exists and is not an empty folder; name a new one.")


def require_outside(output: PathLike, dataset: "Data") -> None:
    """Refuse to write into the dataset that is being read."""
    for place in dataset.origin.places if hasattr(dataset, "origin") else [dataset]:
        if user_path(output).resolve().is_relative_to(user_path(place).resolve()):
            raise GunsetError(f"{output} is inside {place}, which gunset never writes to; name a place outside it.")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, which becomes `folder` only if the block ends well."""
    require_new_folder(folder)
    folder = folder.resolve()
    # An empty folder is filled and not replaced: it may be a drive of its own, or a shell may stand in it.
    partial = folder / _UNFINISHED if folder.exists() else folder.with_name(f".{folder.name[:50]}.partial")
    shutil.rmtree(partial, ignore_errors=True)  # What a killed run left.
    partial.mkdir(parents=True)
    try:
        yield partial
        if folder.exists():
            require_new_folder(folder)
            for child in list(partial.iterdir()):
                child.rename(folder / child.name)
        else:
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def link_or_copy(source: PathLike, target: PathLike) -> None:
    Path(target).unlink(missing_ok=True)  # A worker that died may have left it.
    try:
        os.link(source, target)
    except OSError:  # Another drive, or a file system with no hard links.
        shutil.copyfile(source, target)


def file_stamp(path: PathLike) -> str:
    """Return text that changes when the file does, without reading it."""
    stat = os.stat(path)
    return f"{stat.st_size}:{stat.st_mtime_ns}"
