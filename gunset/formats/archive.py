"""Unpacking a zipped dataset."""

import atexit
import lzma
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from gunset.core.errors import GunsetError
from gunset.core.progress import progress
from gunset.formats.text import decode
from gunset.formats.tree import MAX_DEPTH, MAX_FILES, is_litter

MAX_UNPACKED_BYTES = 500 * 1024**3
# Images barely shrink and labels shrink about tenfold; only a zip bomb is both large and far past that.
MAX_RATIO, RATIO_COUNTS_FROM_BYTES = 200, 256 * 1024**2
_UTF8_NAME = 0x800
# A damaged LZMA header can ask for gigabytes.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError, MemoryError)


def unpack(path: Path) -> Path:
    """Return a folder with the zip's contents. It lasts as long as the process, since datasets point into it."""
    folder = Path(tempfile.mkdtemp(prefix="gunset-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
            _check_limits(path, members, shutil.disk_usage(folder).free)
            targets = [(member, _parts(path, member)) for member in members]
            written: set[str] = set()
            with progress("Unpacking", len(members)) as advance:
                for member, parts in targets:
                    if not any(map(is_litter, parts)):
                        target = folder.joinpath(*parts)
                        target.parent.mkdir(parents=True, exist_ok=True)
                        # A zip may list a file twice, but on Windows and macOS A.jpg must not replace a.jpg.
                        mode = "wb" if str(target) in written else "xb"
                        written.add(str(target))
                        with archive.open(member) as source, target.open(mode) as copy:
                            shutil.copyfileobj(source, copy)
                    advance(1)
    except _DAMAGE as error:
        raise GunsetError(f"{path} cannot be unpacked ({error}); download it again, or unpack it yourself.") from error
    return folder


def _check_limits(path: Path, members: list[zipfile.ZipInfo], free_bytes: int) -> None:
    size = sum(member.file_size for member in members)
    if len(members) > MAX_FILES:
        problem = f"holds more than the limit of {MAX_FILES:,} files"
    elif size > min(MAX_UNPACKED_BYTES, free_bytes):
        problem = f"unpacks to {size >> 30} GiB, over the limit of {MAX_UNPACKED_BYTES >> 30} GiB or the free space"
    elif size > max(RATIO_COUNTS_FROM_BYTES, MAX_RATIO * path.stat().st_size):
        problem = f"unpacks to more than the limit of {MAX_RATIO} times its size"
    else:
        return
    raise GunsetError(f"{path} {problem}; if you trust it, unpack it yourself and name the folder.")


def _parts(path: Path, member: zipfile.ZipInfo) -> list[str]:
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 names without saying so.
        name = decode(name.encode("cp437", errors="replace"))[0]
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or any(part[1:2] == ":" for part in parts) or len(parts) > MAX_DEPTH:
        raise GunsetError(f"{path} holds {name!r}, which leads outside its folder or too deep; zip the dataset again.")
    return parts
