"""The record of what has been fetched into a folder, from which a killed run resumes."""

import json
import shutil
import time
import zlib
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gunset.core.errors import GunsetError
from gunset.core.files import require_new_folder
from gunset.crawlers.outcome import Failure, Row

_OWN_FOLDER = ".journal"


def staging_folder(folder: Path) -> Path:
    """Return where files wait until they are known to be wanted. Each run starts with it empty."""
    return folder / _OWN_FOLDER / "staging"


class Journal:
    """Records by key, appended one a line; the last for a key counts. Write a file before its record."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / _OWN_FOLDER
        self.log = self.scratch / "gather.log"
        self._path = self.scratch / "records.jsonl"
        self._records: dict[str, Row] = {}
        with suppress(FileNotFoundError), self._path.open("rb") as lines:
            for line in lines:
                text, _, check = line.rstrip().rpartition(b" ")
                if check == _checksum(text):  # What a kill cut short, or the disk damaged, is fetched again.
                    key, record = json.loads(text)
                    self._records[key] = record

    def get(self, key: str) -> Row | None:
        """Return the record, or raise again the final Failure that was recorded in its place."""
        record = self._records.get(key)
        if record and "failure" in record:
            kind, message = record["failure"]
            raise Failure(kind, message, final=True)
        return record

    def holds(self, key: str) -> bool:
        """Whether there is a record, and not a failure in its place."""
        return key in self._records and "failure" not in self._records[key]

    def put(self, key: str, record: Row) -> Row:
        self._records[key] = record
        with self._path.open("ab") as stream:
            # The newline goes first, so that a line cut short cannot swallow the next.
            text = json.dumps([key, record]).encode()
            stream.write(b"\n%s %s" % (text, _checksum(text)))
        return record

    @contextmanager
    def recording_failure(self, key: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            if failure.final:
                self.put(key, {"failure": [failure.kind, failure.message]})
            raise

    @property
    def is_recrawling(self) -> bool:
        """Whether pages and playlists are due to be read again. It lasts until a run has got through them."""
        return self._records.get("recrawl", {}).get("due", False)

    def note_refusal(self, url: str) -> None:
        self.put(f"refused {url}", {"at": time.time()})

    def refused_at(self, url: str) -> float:
        """Return 0 unless a run has ended at this address. Those are asked for last, or every run would end there."""
        return self._records.get(f"refused {url}", {}).get("at", 0)

    def strike_out(self, removed: Set[str]) -> None:
        """See that the downloads with these checksums, whose files are gone, are not fetched again."""
        for key, record in list(self._records.items()) if removed else ():
            frames = record.get("frames", []) if key.startswith("video ") else []
            kept = [frame for frame in frames if frame["sha256"] not in removed]
            if record.get("sha256") in removed or (frames and not kept):
                self.put(key, {"failure": ["taken_down", "was removed"]})
            elif len(kept) < len(frames):
                self.put(
                    key, record | {"frames": kept, "notes": record["notes"] | {"taken_down": "a frame was removed"}}
                )

    def begin(self, settings: dict[str, Any]) -> None:
        """Go on from the records if they were made with these settings; start afresh if they led to no image."""
        if not any(map(_led_to_an_image, self._records.values())):
            self._path.unlink(missing_ok=True)
            self._records.clear()
            self.put("settings", settings)
        earlier = self._records.get("settings") or self.put("settings", settings)
        if changed := [name for name in settings | earlier if settings.get(name) != earlier.get(name)]:
            raise GunsetError(f"{self.folder} was gathered with another '{changed[0]}'; name a new folder.")


def _led_to_an_image(record: Row) -> bool:
    return bool("sha256" in record or record.get("frames") or "taken_down" in record.get("failure", ()))


def _checksum(text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text)


@contextmanager
def open_journal(folder: Path, settings: dict[str, Any]) -> Iterator[Journal]:
    """Take `folder`, which is new, empty or an earlier run's, for this run alone."""
    scratch = folder / _OWN_FOLDER
    if not scratch.is_dir():
        require_new_folder(folder)
        scratch.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(scratch / "lock").acquire(blocking=False)
    except Timeout:
        raise GunsetError(f"Another gunset is gathering into {folder}; wait until it has finished.") from None
    with lock:
        for partial in folder.glob(".*.partial"):
            partial.unlink()
        shutil.rmtree(staging_folder(folder), ignore_errors=True)
        journal = Journal(folder)
        journal.begin(settings)
        yield journal
