"""The files of a dataset, listed once."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from gunset.core.errors import GunsetError
from gunset.core.files import is_litter
from gunset.core.findings import Finding
from gunset.core.images import IMAGE_SUFFIXES, Header, format_of
from gunset.formats.locating import ImageIndex
from gunset.formats.split_names import split_of_folder
from gunset.formats.text import ASSUMED_ENCODINGS, decode, read_bytes

MAX_FILES = 20_000_000
MAX_DEPTH = 64
# VOC's masks share their names with the photographs.
# Ultralytics leaves predictions in runs/detect, named and written just like labels.
_NOT_DATA = re.compile(r"(^|/)(segmentationclass|segmentationobject|runs/detect|\.[^/]*)$", re.I)
_NEVER_IMAGES = {".txt", ".xml", ".json", ".csv", ".yaml", ".npy", ".md", ".py", ".mp4", ".mov", *IMAGE_SUFFIXES}
_CAMERA_RAW = {".dng", ".cr2", ".nef", ".arw"}
_OTHER_IMAGES = {".jp2", ".jxl", ".ppm", ".pgm", ".pnm", ".psd", ".tga", ".pcx", ".ico", ".exr", ".dcm", *_CAMERA_RAW}


class Tree:
    """Every file is named by its path under `root`, with `/`. Only these are ever opened."""

    def __init__(self, root: Path, folders: Iterable[str] = ("",)) -> None:
        self.root = root.resolve()
        self.findings: list[Finding] = []
        self.headers: dict[str, Header] = {}  # Of the images that need not be opened again.
        self._prefix = os.path.join(self.root, "")
        self._by_suffix: dict[str, list[str]] = defaultdict(list)
        self._count = 0
        self._on_disk: dict[str, str] = {}
        self._linked: set[str] = set()  # What is known by a link's name, and so not by its own.
        for folder in folders:
            self._scan(folder, 0)
        for files in self._by_suffix.values() if self._linked else ():
            files[:] = [
                file for file in files if self._linked.isdisjoint(map(str, (file, *PurePosixPath(file).parents)))
            ]
        others = self.files(*_OTHER_IMAGES)
        message = "is in an image format that gunset does not read; convert it to JPEG or PNG"
        self.findings += [Finding("unreadable", file, message) for file in others]
        odd = {
            file: self._is_image(file) for file in self.files(*self._by_suffix.keys() - _NEVER_IMAGES - _OTHER_IMAGES)
        }
        self.images = sorted([*self.files(*IMAGE_SUFFIXES), *filter(odd.get, odd)])
        self.unknown = [file for file, is_image in odd.items() if not is_image]

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.images)

    def files(self, *suffixes: str) -> list[str]:
        return sorted(file for suffix in suffixes for file in self._by_suffix.get(suffix, ()))

    def images_under(self, prefix: str) -> list[str]:
        return self.images[bisect_left(self.images, prefix) : bisect_left(self.images, f"{prefix}\U0010ffff")]

    def every_file(self) -> list[str]:
        return self.files(*self._by_suffix)

    def path(self, file: str) -> str:
        return self._prefix + self._on_disk.get(file, file)

    def text(self, file: str) -> str:
        text, encoding = decode(content := read_bytes(self.path(file)))
        if encoding in ASSUMED_ENCODINGS and format_of(content[:16]) in ("JPEG", "PNG"):
            self.findings.append(Finding("passed_over", file, "is an image with the suffix of a text file; rename it"))
        elif encoding in ASSUMED_ENCODINGS:
            message = "is not Unicode and was read as Western European; if its names look wrong, save it as UTF-8"
            self.findings.append(Finding("encoding_assumed", file, message))
        return text

    def start_of(self, file: str, size: int) -> bytes:
        with suppress(OSError), open(self.path(file), "rb", buffering=0) as stream:
            return stream.read(size)
        return b""

    def _is_image(self, file: str) -> bool:
        """Downloaders leave images with no suffix, or with the rest of an address for one."""
        start = self.start_of(file, 16)
        return format_of(start) is not None and not (start.startswith(b"BM") and start.isascii() and 0 not in start)

    def _scan(self, folder: str, depth: int) -> None:
        if depth > MAX_DEPTH or self._count > MAX_FILES:
            limits = f"{MAX_FILES:,} files or {MAX_DEPTH} levels of folders"
            raise GunsetError(f"{self.root} is past the limit of {limits}; name the dataset's own folder.")
        try:
            with os.scandir(self._prefix + folder) as listing:
                entries = [entry for entry in listing if not is_litter(entry.name)]
        except OSError as error:
            raise GunsetError(f"{self._prefix}{folder} cannot be listed ({error.strerror}); check it.") from error
        self._count += len(entries)
        for entry in entries:
            file = folder + entry.name
            if entry.is_symlink() and not self._may_follow(entry, file):
                continue
            if entry.is_file():
                if not file.isascii():  # A zip from Windows can unpack to names that are not UTF-8.
                    file = decode(os.fsencode(file))[0]
                    self._on_disk[file] = folder + entry.name
                self._by_suffix[file[file.rfind(".") :].lower()].append(file)
            elif entry.is_dir() and not _NOT_DATA.search(file):
                self._scan(file + "/", depth + 1)
            elif entry.is_dir() and _holds_images(entry.path, entry.name == "detect"):
                self.findings.append(
                    Finding("passed_over", file, "holds images, but is hidden, or holds masks or predictions")
                )

    def _may_follow(self, entry: os.DirEntry[str], file: str) -> bool:
        target = Path(os.path.realpath(entry.path))
        if not target.is_relative_to(self.root) or not target.exists():
            message = "is a link that leads outside the dataset or nowhere, and was not followed; copy its target in"
            self.findings.append(Finding("link_outside", file, message))
            return False
        # A link replaces its target if only the link says which split it is in. Else a folder has its own name.
        real = target.relative_to(self.root).as_posix()
        is_better = (
            split_of_folder(file)
            and not split_of_folder(real)
            and not Path(entry.path).parent.resolve().is_relative_to(target)
        )
        if is_better and (entry.is_file() or real not in self._linked):
            self._linked.add(real)
            return True
        return entry.is_file()


def _holds_images(folder: str, in_subfolders: bool) -> bool:
    found = Path(folder).glob("*/*" if in_subfolders else "*")
    return any(path.suffix.lower() in IMAGE_SUFFIXES for path in found)
