"""Fetching one address politely and safely: every hop passes the address guard, robots.txt and its host's pace."""

import asyncio
import re
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from http.client import responses
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

from protego import Protego
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, DownloadTimeoutError, IgnoreRequest
from scrapy.http import Response
from scrapy.resolver import dnscache
from twisted.internet.address import IPv4Address, IPv6Address
from w3lib.url import safe_url_string

from gunset.crawlers.addresses import check_addresses, host_of, web_address
from gunset.crawlers.journal import Journal
from gunset.crawlers.outcome import Failure
from gunset.crawlers.provenance import is_template
from gunset.crawlers.web.launch import Crawl
from gunset.crawlers.web.politeness import ROBOT_NAME, Lane, Lanes, is_wikimedia, retry_after_s

MAX_BYTES = 64 * 2**20
_MAX_REDIRECTS = 10
_ATTEMPTS = 3
_LONGEST_WAIT_S = 300
_SUSPECT_AFTER = 5  # Failures in a row, at different addresses of one host.
_BUSY_WAIT_S = 5  # What Wikimedia asks for when a 429 or 503 names no time.
_UNANSWERED = ("server_busy", "http_error", "timeout", "network_error", "robots_unreadable")
_CHALLENGE_HEADERS = ("cf-mitigated", "x-amzn-waf-action")
_CHALLENGE_PAGE = re.compile(rb'window\._cf_chl_opt|captcha-delivery\.com/captcha|id="anubis_challenge"')

Value = TypeVar("Value")


class LongWait(Failure):
    """The reply to this very request asked for a longer wait than a run makes."""


class Fetcher:
    """`stopped` is set, to a message for the user, once a host has asked for proof of a human or stopped serving.

    `served` has an address that each host has answered, and `given_up` the hosts that then stopped.
    """

    def __init__(self, crawler: Crawler, crawl: Crawl, journal: Journal) -> None:
        self.stopped: str | None = None
        self.served: dict[str, str] = {}
        self.given_up: set[str] = set()
        self._failures_in_a_row: Counter[str] = Counter()
        self._crawler, self._crawl, self._journal = crawler, crawl, journal
        self._lanes = Lanes(crawl.settings.delay_seconds)
        self._named_hosts = {host.encode("idna").decode() for host in crawl.named_hosts}
        self._shared: dict[str, asyncio.Future[Any]] = {}

    async def get(self, url: str, *, api: bool = False) -> Response:
        """Return the good reply at the end of any redirects, or raise a Failure."""
        try:
            response = await self._get(url, api)
        except Failure as failure:
            if not failure.final and failure.kind in _UNANSWERED:
                await self._check_host(url, api, failure)
            raise
        self.served[host_of(url)] = url
        del self._failures_in_a_row[host_of(url)]
        return response

    async def check_serving(self, url: str) -> None:
        """Give the host up unless it still answers this address, as it once did."""
        if not await self._answers(url, api=False):
            host = host_of(url)
            self._give_up(host, self._lanes.of(host, api=False), f"{host} has stopped serving")

    async def _get(self, url: str, api: bool) -> Response:
        response = await self._follow(url, api=api, obey_robots=True)
        if response.status != 200:
            final = (400 <= response.status < 500 and response.status not in (401, 403, 408)) or is_template(url)
            raise Failure("http_error", f"the server answered {_status(response)}", final)
        return response

    async def _check_host(self, url: str, api: bool, failure: Failure) -> None:
        """Give the host up if the failure is the last of a row, and not merely one of several dead links."""
        host = host_of(url)
        lane = self._lanes.of(host, api)
        self._failures_in_a_row[host] += 1
        if lane.closed or self._failures_in_a_row[host] < _SUSPECT_AFTER:
            return
        del self._failures_in_a_row[host]
        if host in self.served:
            has_stopped = not await self._answers(self.served[host], api)
        else:
            has_stopped = failure.kind == "server_busy"
        if has_stopped:
            self._give_up(host, lane, f"{host} has stopped serving: {failure.message.partition(';')[0]}")

    async def _answers(self, url: str, api: bool) -> bool:
        try:
            await self._get(url, api)
        except Failure as failure:
            return failure.final
        return True

    def _give_up(self, host: str, lane: Lane, cause: str) -> None:
        """Ask the host nothing more. That fails the run, unless the host is a stranger that never gave anything."""
        lane.closed = lane.closed or Failure("server_busy", f"{cause}; run again later")
        if host in self.given_up or not (host in self.served or self._is_the_source(host)):
            return
        if self._crawl.listed and not self._is_the_source(host):
            if self._journal.refused_at(host):  # Else one host that has closed for good would fail a list for ever.
                return
            self._journal.note_refusal(host)
        self.given_up.add(host)
        self.stopped = self.stopped or f"{cause}. What was fetched is kept; run again later to go on from there."

    def _is_the_source(self, host: str) -> bool:
        return is_wikimedia(host) or self._crawl.named_hosts - set(self._crawl.settings.private_hosts) == {host}

    async def _follow(self, url: str, *, api: bool, obey_robots: bool) -> Response:
        visited: list[str] = []
        while url not in visited and len(visited) <= _MAX_REDIRECTS:
            visited.append(url)
            response = await self._hop(url, api, obey_robots)
            location = response.headers.get("Location")
            if response.status not in (301, 302, 303, 307, 308) or not location:
                return response
            try:
                url = urljoin(url, safe_url_string(location))
            except ValueError as error:
                raise Failure("refused_link", f"it redirects to no valid address: {error}", final=True) from error
        raise Failure("redirect_loop", f"it still redirects after {len(visited)} hops", final=True)

    async def _hop(self, url: str, api: bool, obey_robots: bool) -> Response:
        try:
            request = Request(web_address(url))
        except ValueError as error:
            raise Failure("refused_link", "it leads to no plain http or https address", final=True) from error
        parts, host = urlsplit(request.url), host_of(request.url)
        self._journal.get(f"host {host}")  # Raises if it met an earlier run with a challenge.
        addresses = await self._once(host, self._resolve)
        # Wikimedia's robots.txt covers its API, for whose clients its robot policy sets other terms.
        if obey_robots and not (api and is_wikimedia(host)):
            robots = await self._once(f"{parts.scheme}://{parts.netloc}/robots.txt", self._read_robots)
            if not robots.can_fetch(request.url, ROBOT_NAME):
                raise Failure("robots_forbidden", "robots.txt forbids it; ask the site's owner for permission")
        lane = self._lanes.of(host, api)
        for attempt in range(1, _ATTEMPTS + 1):
            async with lane.turn():
                # The connection must go to the addresses that were checked, not to a second answer from DNS.
                dnscache[host] = addresses
                response = await self._download(request.copy(), lane)
                if _is_challenge(response):
                    raise self._stop_at_challenge(host, lane)
                if (wait_s := _wait_before_retry(response)) is None:
                    return response
                if wait_s > _LONGEST_WAIT_S:
                    cause = f"{host} asks for a wait of {wait_s:,.0f} s"
                    self._give_up(host, lane, cause)
                    raise LongWait("server_busy", f"{cause}; run again then")
                if attempt < _ATTEMPTS or response.status == 429 or "Retry-After" in response.headers:
                    lane.pause(wait_s)
        reason = _api_error(response) or _status(response)
        raise Failure("server_busy", f"the server answered {reason} {_ATTEMPTS} times; run again later")

    async def _download(self, request: Request, lane: Lane) -> Response:
        started = time.monotonic()
        try:
            response = await self._crawler.engine.download_async(request)
        except (DownloadCancelledError, IgnoreRequest) as error:
            raise Failure("too_large", f"the reply is over {MAX_BYTES >> 20} MB", final=True) from error
        except DownloadTimeoutError as error:
            seconds = self._crawl.settings.timeout_seconds
            raise Failure("timeout", f"no whole reply came in {seconds:g} s; see timeout_seconds") from error
        except Exception as error:  # Twisted, OpenSSL and the decompressors each have errors of their own.
            raise Failure("network_error", f"the request failed: {error or type(error).__name__}") from error
        lane.account_for(len(response.body), time.monotonic() - started)
        return response

    async def _once(self, key: str, find: Callable[[str], Awaitable[Value]]) -> Value:
        if key not in self._shared:
            self._shared[key] = asyncio.ensure_future(find(key))
        return await self._shared[key]

    async def _resolve(self, host: str) -> list[IPv4Address | IPv6Address]:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise Failure("network_error", f"{host} was not found; check the address and the network") from error
        addresses = [str(entry[4][0]) for entry in found]
        check_addresses(host, addresses, self._named_hosts, self._crawl.contact)
        return [(IPv6Address if ":" in address else IPv4Address)("TCP", address, 0) for address in addresses]

    async def _read_robots(self, url: str) -> Protego:
        try:
            response = await self._follow(url, api=False, obey_robots=False)
            if response.status >= 500:
                raise Failure("http_error", f"the server answered {_status(response)}")
        except Failure as failure:
            if failure.kind == "challenge":
                raise
            message = f"robots.txt could not be read, so nothing is allowed: {failure.message}"
            raise Failure("robots_unreadable", message) from failure
        robots = Protego.parse(response.body.decode("utf-8-sig", "replace") if response.status == 200 else "")
        lane, rate = self._lanes.of(host_of(url), api=False), robots.request_rate(ROBOT_NAME)
        asked_s = max(robots.crawl_delay(ROBOT_NAME) or 0, rate.seconds / max(rate.requests, 1) if rate else 0)
        if asked_s > max(_LONGEST_WAIT_S, lane.delay_s):
            message = f"robots.txt asks for {asked_s:,.0f} s between requests; set delay_seconds to that to accept"
            raise Failure("robots_forbidden", message)
        lane.delay_s = max(lane.delay_s, asked_s)
        return robots

    def _stop_at_challenge(self, host: str, lane: Lane) -> Failure:
        lane.closed = Failure("challenge", f"{host} answers with a challenge that only a person should pass")
        remedy = "ask its owner for access or for a copy"
        if not self._is_the_source(host):
            # Else one such host would fail every run of a list that has a thousand others.
            self._journal.put(f"host {host}", {"failure": [lane.closed.kind, lane.closed.message]})
            remedy += ", or run again to go on without it"
        self.stopped = f"{lane.closed.message}, and gunset does not work round that; {remedy}."
        return lane.closed


def _is_challenge(response: Response) -> bool:
    marked = any(response.headers.get(name) in (b"challenge", b"captcha") for name in _CHALLENGE_HEADERS)
    is_html = b"html" in (response.headers.get("Content-Type") or b"")
    return marked or (is_html and bool(_CHALLENGE_PAGE.search(response.body)))


def _wait_before_retry(response: Response) -> float | None:
    """Return None if the reply stands."""
    if response.status in (429, 503) or _api_error(response) in ("maxlag", "ratelimited"):
        asked_s = retry_after_s(response)
        return _BUSY_WAIT_S if asked_s is None else asked_s
    return 1 if response.status in (500, 502, 504) else None


def _api_error(response: Response) -> str:
    """MediaWiki sends its errors with status 200."""
    return (response.headers.get("MediaWiki-API-Error") or b"").decode("latin-1")


def _status(response: Response) -> str:
    return f"{response.status} {responses.get(response.status, '')}".strip()
