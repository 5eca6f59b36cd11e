"""An image as a page, a wiki or a list describes it."""

from collections.abc import Sequence
from typing import NamedTuple


class SourceImage(NamedTuple):
    """`smaller` are other addresses of the image, best first, for when `url` turns out to hold none."""

    url: str
    page: str | None = None
    licence: str | None = None
    author: str | None = None
    group: str | None = None
    tags: Sequence[str] = ()
    smaller: Sequence[str] = ()
