"""The files of a dataset, listed once."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.core.images import IMAGE_SUFFIXES
from gunset.formats.locating import ImageIndex
from gunset.formats.text import ASSUMED_ENCODINGS, decode, read_bytes

MAX_FILES = 20_000_000
MAX_DEPTH = 64
# VOC's masks share their names with the photographs.
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "segmentationclass", "segmentationobject"}
_LITTER_PREFIXES = ("._", ".ds_store", "~$")


def is_litter(name: str) -> bool:
    name = name.lower()
    return name in _LITTER or name.startswith(_LITTER_PREFIXES)


class Tree:
    """Every file is named by its path under `root`, with `/`. Only these are ever opened."""

    def __init__(self, root: Path, folders: Iterable[str] = ("",)) -> None:
        self.root = root.resolve()
        self.findings: list[Finding] = []
        self._prefix = os.path.join(self.root, "")
        self._by_suffix: dict[str, list[str]] = defaultdict(list)
        self._count = 0
        self._on_disk: dict[str, str] = {}
        for folder in folders:
            self._scan(folder, 0)
        self.images = self.files(*IMAGE_SUFFIXES)

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.images)

    def files(self, *suffixes: str) -> list[str]:
        return sorted(file for suffix in suffixes for file in self._by_suffix.get(suffix, ()))

    def every_file(self) -> list[str]:
        return self.files(*self._by_suffix)

    def path(self, file: str) -> str:
        return self._prefix + self._on_disk.get(file, file)

    def text(self, file: str) -> str:
        text, encoding = decode(read_bytes(self.path(file)))
        if encoding in ASSUMED_ENCODINGS:
            message = "is not Unicode and was read as Western European; if its names look wrong, save it as UTF-8"
            self.findings.append(Finding("encoding_assumed", file, message))
        return text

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
            # Ultralytics leaves predictions in runs/detect, named and written just like labels.
            elif entry.is_dir() and entry.name[0] != "." and not f"/{file}".endswith("/runs/detect"):
                self._scan(file + "/", depth + 1)

    def _may_follow(self, entry: os.DirEntry[str], file: str) -> bool:
        target = Path(os.path.realpath(entry.path))
        if not target.is_relative_to(self.root) or not target.exists():
            message = "is a link that leads outside the dataset or nowhere, and was not followed; copy its target in"
            self.findings.append(Finding("link_outside", file, message))
            return False
        return entry.is_file()  # A linked folder is reached by its real name too.
