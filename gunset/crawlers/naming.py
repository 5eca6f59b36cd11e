"""Names for gathered files."""

import re
import unicodedata
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from gunset.core.checksums import digest


def readable_stem(name: str, *identity: str) -> str:
    """Return a stem that recalls `name`, is safe on every file system, and differs for each `identity`."""
    letters = unicodedata.normalize("NFKD", PurePosixPath(name).stem).encode("ascii", "ignore").decode()
    words = re.sub(r"[^A-Za-z0-9]+", "-", letters)[:60].strip("-")
    return f"{words}-{digest(*identity)[:12]}".lstrip("-")


def stem_for_url(url: str) -> str:
    return readable_stem(unquote(urlsplit(url).path), url)


def suffix_of_url(url: str) -> str:
    return PurePosixPath(urlsplit(url).path).suffix.lower()
