"""What a site asks of robots, and how often a host is asked."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from email.utils import mktime_tz, parsedate_tz

from scrapy.http import Response

from gunset.crawlers.addresses import is_within
from gunset.crawlers.outcome import Failure

ROBOT_NAME = "gunset"
OPT_OUTS = frozenset({"noai", "noimageai", "noindex", "noimageindex", "none"})
NO_LINKS = frozenset({"nofollow", "none"})
_TAKE_A_VALUE = ("max-snippet", "max-image-preview", "max-video-preview", "unavailable_after")

_WIKIMEDIA_PROJECTS = "media pedia source books news quote versity voyage data"
_WIKIMEDIA = (*(f"wiki{name}.org" for name in _WIKIMEDIA_PROJECTS.split()), "wiktionary.org", "mediawiki.org")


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


class Lane:
    """Requests that share a pace. Once `closed` is set, each of them fails with it."""

    def __init__(self, delay_s: float, at_once: int) -> None:
        self.delay_s = delay_s
        self.closed: Failure | None = None
        self._places, self._next_in_line = asyncio.Semaphore(at_once), asyncio.Lock()
        self._started_at = self._paused_until = float("-inf")

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._places:
            async with self._next_in_line:
                # A reply that arrives during the wait can lengthen it.
                while not self.closed and (wait_s := self._ready_at() - time.monotonic()) > 0:
                    await asyncio.sleep(wait_s)
                if self.closed:
                    raise Failure(*self.closed.args)
                self._started_at = time.monotonic()
            yield

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def account_for(self, size: int, took_s: float) -> None:
        """Take note of a reply of `size` bytes."""

    def _ready_at(self) -> float:
        return max(self._started_at + self.delay_s, self._paused_until)


class _WikimediaApi(Lane):
    """Their robot policy: one at a time, 200 a minute, and a rest of 5 s after a request that took over 1 s."""

    def __init__(self, delay_s: float) -> None:
        super().__init__(max(delay_s, 60 / 200), at_once=1)

    def account_for(self, size: int, took_s: float) -> None:
        self.pause(5 if took_s > 1 else 0)


class _WikimediaFiles(Lane):
    """Their robot policy: two at a time and 25 Mbit/s, over all their hosts."""

    def __init__(self, delay_s: float) -> None:
        super().__init__(delay_s, at_once=2)

    def account_for(self, size: int, took_s: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() - took_s) + size * 8 / 25e6


class Lanes:
    def __init__(self, delay_s: float) -> None:
        self._delay_s = delay_s
        self._wikimedia_api, self._wikimedia_files = _WikimediaApi(delay_s), _WikimediaFiles(delay_s)
        self._by_host: dict[str, Lane] = {}

    def of(self, host: str, api: bool) -> Lane:
        if is_wikimedia(host):
            return self._wikimedia_api if api else self._wikimedia_files
        if host not in self._by_host:
            self._by_host[host] = Lane(self._delay_s, at_once=2 if self._delay_s else 8)
        return self._by_host[host]


def is_wikimedia(host: str) -> bool:
    return is_within(host, _WIKIMEDIA)


def retry_after_s(response: Response) -> float | None:
    """Return the wait that the reply asks for, which it may give in seconds or as a date."""
    asked = (response.headers.get("Retry-After") or b"").decode("latin-1")
    with suppress(ValueError):
        return max(0.0, float(asked))
    date = parsedate_tz(asked)
    return max(0.0, mktime_tz(date) - time.time()) if date else None
