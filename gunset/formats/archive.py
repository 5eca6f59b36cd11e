"""Unpacking a zip or a tar."""

import atexit
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from gunset.core.errors import GunsetError
from gunset.core.files import is_litter
from gunset.core.progress import progress
from gunset.formats.text import decode
from gunset.formats.tree import MAX_DEPTH, MAX_FILES

MAX_UNPACKED_BYTES = 500 * 1024**3
# Images barely shrink and labels shrink about tenfold; only a zip bomb is both large and far past that.
MAX_RATIO, RATIO_COUNTS_FROM_BYTES = 200, 256 * 1024**2
_UTF8_NAME = 0x800
_TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz")
# A damaged LZMA header can ask for gigabytes.
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
    OSError,
    MemoryError,
)


def is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", *_TAR_SUFFIXES))


def scratch_folder() -> Path:
    """Return a folder that lasts as long as the process, since datasets point into it."""
    folder = Path(tempfile.mkdtemp(prefix="gunset-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def unpack(path: Path) -> Path:
    """Return a folder with the files of a zip or a tar."""
    folder, written, made = scratch_folder(), set[str](), set[str]()
    members = _zipped if path.suffix.lower() == ".zip" else _tarred
    try:
        for name, source in members(path, shutil.disk_usage(folder).free):
            if not any(map(is_litter, parts := _parts(path, name))):
                if (parent := os.path.join(folder, *parts[:-1])) not in made:
                    os.makedirs(parent, exist_ok=True)
                    made.add(parent)
                # An archive may list a file twice, but on Windows and macOS A.jpg must not replace a.jpg.
                with open(target := os.path.join(parent, parts[-1]), "wb" if target in written else "xb") as copy:
                    shutil.copyfileobj(source, copy)
                written.add(target)
    except _DAMAGE as error:
        raise GunsetError(f"{path} cannot be unpacked ({error}); download it again, or unpack it yourself.") from error
    return folder


def _zipped(path: Path, free_bytes: int) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
        _check_limits(path, len(members), sum(member.file_size for member in members), path.stat().st_size, free_bytes)
        with progress("Unpacking", len(members)) as advance:
            for member in members:
                name = member.filename
                if not member.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 names without saying so.
                    name = decode(name.encode("cp437", errors="replace"))[0]
                with archive.open(member) as source:
                    yield name, source
                advance(1)


def _tarred(path: Path, free_bytes: int) -> Iterator[tuple[str, IO[bytes]]]:
    """A tar has no index, so limits are checked on the way. A link becomes a copy of the member that it names."""
    size, packed = 0, path.stat().st_size
    with path.open("rb") as stream, tarfile.open(fileobj=stream) as archive, progress("Unpacking", packed) as advance:
        done = 0
        for count, member in enumerate(archive, start=1):
            if member.isfile() or member.islnk() or member.issym():
                try:
                    source = archive.extractfile(member)
                except KeyError as error:
                    raise ValueError(f"{member.name} is a link that leads outside it") from error
                if source is not None:
                    size += member.size if member.isfile() else source.seek(0, os.SEEK_END) + source.seek(0)
                    _check_limits(path, count, size, packed, free_bytes)
                    yield decode(os.fsencode(member.name))[0], source
            advance(max(0, stream.tell() - done))
            done = max(done, stream.tell())
        # A tar that is cut off between two members would otherwise end silently.
        if not archive.fileobj or len(archive.fileobj.read(tarfile.BLOCKSIZE)) < tarfile.BLOCKSIZE:
            raise EOFError("it is cut short")


def _check_limits(path: Path, count: int, size: int, packed: int, free_bytes: int) -> None:
    if count > MAX_FILES:
        problem = f"holds more than the limit of {MAX_FILES:,} files"
    elif size > min(MAX_UNPACKED_BYTES, free_bytes):
        problem = f"unpacks to {size >> 30} GiB, over the limit of {MAX_UNPACKED_BYTES >> 30} GiB or the free space"
    elif size > max(RATIO_COUNTS_FROM_BYTES, MAX_RATIO * packed):
        problem = f"unpacks to more than the limit of {MAX_RATIO} times its size"
    else:
        return
    raise GunsetError(f"{path} {problem}; if you trust it, unpack it yourself and name the folder.")


def _parts(path: Path, name: str) -> list[str]:
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or any(part[1:2] == ":" for part in parts) or len(parts) > MAX_DEPTH:
        raise GunsetError(f"{path} holds {name!r}, which leads outside its folder or too deep; pack the dataset again.")
    return parts
