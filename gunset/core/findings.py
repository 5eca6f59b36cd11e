"""The record of whatever was dropped, repaired or doubted."""

from typing import NamedTuple


class Finding(NamedTuple):
    """`kind` is a stable key to count by; `file` is empty when the whole dataset is meant."""

    kind: str
    file: str
    message: str
