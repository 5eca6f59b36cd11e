"""What every spider shares: fetching the images that it sights, once each and up to the limit."""

import asyncio
import hashlib
import io
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from typing import Any

from scrapy import Spider
from scrapy.http import Response

from gunset.core.files import write_atomically
from gunset.core.findings import Finding
from gunset.core.images import SUFFIX_OF_FORMAT, UnreadableImage, read_header
from gunset.crawlers.addresses import host_of
from gunset.crawlers.journal import Journal
from gunset.crawlers.outcome import Failure, Outcome, Row, now
from gunset.crawlers.provenance import SourceImage, reason_to_refuse, stem_for_url
from gunset.crawlers.web.fetcher import Fetcher, LongWait
from gunset.crawlers.web.launch import Crawl
from gunset.crawlers.web.politeness import OPT_OUTS, header_directives

IN_FLIGHT = 16


class ImageSpider(Spider):
    """Walks its source through the journal alone to count what it has, and then online to fetch the rest.

    A last walk through the journal describes the images, so the result is the same however many runs made it.
    """

    def __init__(self, crawl: Crawl, advance: Callable[[int], None]) -> None:
        super().__init__()
        self.crawl, self._advance = crawl, advance
        self.journal = Journal(crawl.folder)
        self.online = False
        self._images: dict[str, Row] = {}
        self._taken: list[tuple[SourceImage, asyncio.Task[str | None]]] = []
        self._findings: dict[str, Finding] = {}
        self._renewed: dict[str, Failure | None] = {}  # The pages that this run has asked for.
        self._fetched_from: set[str] = set()
        self._postponed: list[SourceImage] = []
        self._error: BaseException | None = RuntimeError("the crawl did not finish")

    def sight(self) -> AsyncIterator[SourceImage]:
        """Yield the source's images, in the same order every time."""
        raise NotImplementedError

    async def start(self) -> AsyncIterator[Any]:
        try:
            self.fetcher = Fetcher(self.crawler, self.crawl, self.journal)
            await self._walk()
            if self.journal.is_recrawling:  # The pages that are about to be replaced may be all that names these.
                self.journal.put("earlier", {"images": self._sightings()})
            self.online = True
            await self._walk()
            await self._take_postponed()
            self.online = False
            await self._walk()
            self._error = None
        except Exception as error:
            self._error = error
        return
        yield

    def outcome(self) -> Outcome:
        if self._error:
            raise self._error
        source_images: dict[str, list[SourceImage]] = {}
        for source_image in self._sightings():
            source_images.setdefault(source_image.url, []).append(source_image)
        images = [self._images[url] | {"url": url} | _describe(seen) for url, seen in source_images.items()]
        failures = [failure for failure in self._renewed.values() if failure]
        unread = failures[0].message if failures and len(failures) == len(self._renewed) else None
        return Outcome(images, list(self._findings.values()), stopped=self.fetcher.stopped, unread=unread)

    def report(self, subject: str, failure: Failure) -> None:
        self._findings[subject] = Finding(failure.kind, subject, failure.message)

    def has_saved(self, url: str) -> bool:
        return self.journal.holds(f"picture {url}")

    async def read(self, url: str, parse: Callable[[Response], Row], *, api: bool = False) -> Row | None:
        """Return what `parse` made of a page, in this run or an earlier one; None if it is not to be had."""
        key = f"page {url}"
        is_stale = self.online and self.journal.is_recrawling and url not in self._renewed and not self.has_saved(url)
        try:
            if is_stale or (self.journal.get(key) is None and self.online):
                self._renewed[url] = None
                self._findings.pop(url, None)
                with nullcontext() if self.journal.holds(key) else self.journal.recording_failure(key):
                    self.journal.put(key, parse(await self.fetcher.get(url, api=api)))
        except Failure as failure:
            self._report_request(url, failure)
            if self.online:
                self._renewed[url] = failure
        return self.journal.get(key) if self.journal.holds(key) else None

    def save_image(self, url: str, response: Response) -> Row:
        if refused := header_directives(response) & OPT_OUTS:
            raise Failure("opted_out", f"its X-Robots-Tag says {', '.join(sorted(refused))}", final=True)
        try:
            header = read_header(io.BytesIO(response.body))
        except UnreadableImage as error:
            raise Failure("not_a_picture", f"the reply {error}", final=True) from error
        if min(header.width, header.height) == 1:
            raise Failure("not_a_picture", f"it is a placeholder of {header.width}x{header.height} pixels", final=True)
        self._fetched_from.add(host_of(url))
        file = stem_for_url(url) + SUFFIX_OF_FORMAT[header.format]
        write_atomically(self.journal.folder / file, response.body)
        record = {"file": file, "width": header.width, "height": header.height, "gathered_at": now()}
        return self.journal.put(f"picture {url}", record | {"sha256": hashlib.sha256(response.body).hexdigest()})

    async def _walk(self) -> None:
        limit = self.crawl.settings.limit if self.online else None
        if self.online and self._is_finished():
            return
        self._taken.clear()
        tasks: dict[str, asyncio.Task[str | None]] = {}
        running: set[asyncio.Task[str | None]] = set()
        async for source_image in self._sight_and_recall():
            if reason := reason_to_refuse(source_image.licence, self.crawl.settings.only_licences):
                self.report(source_image.url, Failure("other_licence", reason))
                continue
            if self.online and self.journal.refused_at(source_image.url) and not self.has_saved(source_image.url):
                self._postponed.append(source_image)
                continue
            if source_image.url not in tasks:
                tasks[source_image.url] = asyncio.create_task(self._take(source_image))
                running.add(tasks[source_image.url])
            self._taken.append((source_image, tasks[source_image.url]))
            # Never more under way than the limit has room for, so the images kept do not depend on who is quickest.
            while running and len(running) >= min(IN_FLIGHT, limit - len(self._images) if limit else IN_FLIGHT):
                done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                await asyncio.gather(*done)  # A full disk ends the crawl now.
            if self.online and self._is_finished():
                break
        await asyncio.gather(*running)

    async def _sight_and_recall(self) -> AsyncIterator[SourceImage]:
        # These come first, since a credit belongs to the bytes that were saved, whatever the address shows by now.
        for fields in (self.journal.get("earlier") or {}).get("images", []):
            yield SourceImage(*fields)
        async for source_image in self.sight():
            yield source_image

    def _sightings(self) -> list[SourceImage]:
        """Return what the last walk saw of the saved images, each under the address that it came from."""
        saved = ((image, url) for image, task in self._taken if (url := task.result()))
        return list(dict.fromkeys(image._replace(url=url, tags=tuple(image.tags), smaller=()) for image, url in saved))

    def _is_finished(self) -> bool:
        limit = self.crawl.settings.limit
        # A list goes on, since its other hosts lose nothing by one that has stopped.
        return bool(limit and len(self._images) >= limit) or bool(self.fetcher.given_up and not self.crawl.listed)

    async def _take_postponed(self) -> None:
        """Ask last for the images at which runs have ended. From a host that serves others, a refusal ends nothing."""
        postponed = {image.url: image for image in self._postponed}
        if self._is_finished():
            return
        saved = {host_of(url): url for url in self._images}
        for host in sorted(saved.keys() & set(map(host_of, postponed)) - self._fetched_from):
            await self.fetcher.check_serving(saved[host])
        stopped = self.fetcher.stopped
        for url in sorted(postponed, key=self.journal.refused_at):
            if not self._is_finished():
                await self._take(postponed[url])
            if host_of(url) in self.fetcher.given_up and url not in self._images and url not in self._findings:
                self.report(url, Failure("server_busy", "it was refused before; run again later"))
        self.fetcher.stopped = stopped

    def _report_request(self, url: str, failure: Failure) -> None:
        # The message that ends the run speaks for all that a stopped host was never asked.
        if failure.final or isinstance(failure, LongWait) or host_of(url) not in self.fetcher.given_up:
            self.report(url, failure)

    async def _take(self, source_image: SourceImage) -> str | None:
        """Return the address from which the image was saved, if any."""
        for url in (source_image.url, *source_image.smaller):
            try:
                record = await self._image(url)
            except Failure as failure:
                self._report_request(url, failure)
                if isinstance(failure, LongWait):
                    self.journal.note_refusal(source_image.url)
                if failure.final and failure.kind not in ("opted_out", "taken_down"):
                    continue
                return None
            if record and url not in self._images:
                self._images[url] = record
                self._findings.pop(url, None)
                self.fetcher.served.setdefault(host_of(url), url)
                self._advance(1)
            return url if record else None
        return None

    async def _image(self, url: str) -> Row | None:
        record = self.journal.get(f"picture {url}")
        if record and (self.journal.folder / record["file"]).exists():
            return record
        if not self.online:
            return None
        with self.journal.recording_failure(f"picture {url}"):
            return self.save_image(url, await self.fetcher.get(url))


class UrlListSpider(ImageSpider):
    name = "urls"

    async def sight(self) -> AsyncIterator[SourceImage]:
        for source_image in self.crawl.listed:
            yield source_image


def _describe(source_images: list[SourceImage]) -> Row:
    """Return what is known of an image from every place that shows it."""
    columns = ("page", "licence", "author", "group")
    row = {name: next(filter(None, (getattr(seen, name) for seen in source_images)), None) for name in columns}
    return row | {"tags": "|".join(dict.fromkeys(tag for seen in source_images for tag in seen.tags)) or None}
