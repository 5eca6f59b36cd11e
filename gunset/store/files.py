"""Original bytes, each kept once under its SHA-256."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from gunset.core.content import content_checksum
from gunset.core.files import write_atomically


def stored_path(folder: Path, sha256: str) -> str:
    return f"{folder}{os.sep}{sha256[:2]}{os.sep}{sha256}"


def keep_file(folder: Path, may_link: bool, source: str) -> tuple[str, str]:
    """Store a file and return its two checksums. Never link a user's file: editing it would change the store."""
    content = Path(source).read_bytes()
    sha256 = hashlib.sha256(content).hexdigest()
    target = Path(stored_path(folder, sha256))
    if may_link:
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            os.link(source, target)
    if not target.exists() or target.stat().st_size != len(content):
        write_atomically(target, content)
    return sha256, content_checksum(content)
