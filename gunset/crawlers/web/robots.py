"""What a site asks of robots in its headers and pages."""

import re
from collections.abc import Iterable

from scrapy.http import Response

ROBOT_NAME = "gunset"
OPT_OUTS = frozenset({"noai", "noimageai", "noindex", "noimageindex", "none"})
NO_LINKS = frozenset({"nofollow", "none"})
_TAKE_A_VALUE = ("max-snippet", "max-image-preview", "max-video-preview", "unavailable_after")


def header_directives(response: Response) -> set[str]:
    return directives(value.decode("latin-1") for value in response.headers.getlist("X-Robots-Tag"))


def directives(values: Iterable[str]) -> set[str]:
    """Return the directives meant for us: `otherbot: noindex, nofollow` speaks to that robot alone."""
    found = set()
    for value in values:
        robot = ROBOT_NAME
        for part in value.lower().split(","):
            name, colon, rest = (word.strip() for word in part.partition(":"))
            if name in _TAKE_A_VALUE:
                continue
            if colon and re.fullmatch(r"[\w*-]+", name):
                robot = name
            if robot in (ROBOT_NAME, "*"):
                found.update((rest if colon else name).split())
    return found
