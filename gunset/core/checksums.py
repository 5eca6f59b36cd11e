"""SHA-256 of files and of settings."""

import hashlib
import json
import os
from typing import TYPE_CHECKING, Any

from gunset.core.executor import map_items

if TYPE_CHECKING:
    from gunset.core.dataset import Dataset


def file_sha256(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(*values: Any) -> str:
    """Return a key that changes when any of these JSON-like values does."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def with_checksums(dataset: "Dataset") -> "Dataset":
    """Return the dataset with `sha256` filled in for every image that has a file."""
    images = dataset.images
    missing = images["sha256"].isna() & images["path"].notna()
    checksums = images["sha256"].copy()
    checksums[missing] = list(map_items(file_sha256, images["path"][missing].tolist(), "Taking checksums"))
    return dataset.assign(sha256=checksums)


def checksum_or_none(path: str) -> str | None:
    try:
        return file_sha256(path)
    except FileNotFoundError:
        return None
