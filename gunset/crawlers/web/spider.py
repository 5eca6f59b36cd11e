"""What every spider shares: fetching the images that it sights, once each and up to the limit."""

import asyncio
import hashlib
import io
from collections.abc import AsyncIterator, Callable
from typing import Any

from scrapy import Spider
from scrapy.http import Response

from gunset.core.files import write_atomically
from gunset.core.findings import Finding
from gunset.core.images import SUFFIX_OF_FORMAT, UnreadableImage, read_header
from gunset.crawlers.journal import Journal
from gunset.crawlers.outcome import Failure, Outcome, Row, now
from gunset.crawlers.provenance import SourceImage, reason_to_refuse, stem_for_url
from gunset.crawlers.web.fetcher import Fetcher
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
        self._error: BaseException | None = RuntimeError("the crawl did not finish")

    def sight(self) -> AsyncIterator[SourceImage]:
        """Yield the source's images, in the same order every time."""
        raise NotImplementedError

    async def start(self) -> AsyncIterator[Any]:
        try:
            self.fetcher = Fetcher(self.crawler, self.crawl, self.journal)
            for online in (False, True, False):
                self.online = online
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
        for source_image, task in self._taken:
            if url := task.result():
                source_images.setdefault(url, []).append(source_image)
        images = [self._images[url] | {"url": url} | _describe(seen) for url, seen in source_images.items()]
        return Outcome(images, list(self._findings.values()), stopped=self.fetcher.challenge)

    def report(self, subject: str, failure: Failure) -> None:
        self._findings[subject] = Finding(failure.kind, subject, failure.message)

    async def read(self, url: str, parse: Callable[[Response], Row], *, api: bool = False) -> Row | None:
        """Return what `parse` made of a page, in this run or an earlier one; None if it is not to be had."""
        key = f"page {url}"
        try:
            if (record := self.journal.get(key)) is None and self.online:
                with self.journal.recording_failure(key):
                    record = self.journal.put(key, parse(await self.fetcher.get(url, api=api)))
        except Failure as failure:
            self.report(url, failure)
            return None
        return record

    def save_image(self, url: str, response: Response) -> Row:
        if refused := header_directives(response) & OPT_OUTS:
            raise Failure("opted_out", f"its X-Robots-Tag says {', '.join(sorted(refused))}", final=True)
        try:
            header = read_header(io.BytesIO(response.body))
        except UnreadableImage as error:
            raise Failure("not_a_picture", f"the reply {error}", final=True) from error
        file = stem_for_url(url) + SUFFIX_OF_FORMAT[header.format]
        write_atomically(self.journal.folder / file, response.body)
        record = {"file": file, "width": header.width, "height": header.height, "gathered_at": now()}
        return self.journal.put(f"picture {url}", record | {"sha256": hashlib.sha256(response.body).hexdigest()})

    async def _walk(self) -> None:
        limit = self.crawl.settings.limit if self.online else None
        if limit and len(self._images) >= limit:
            return
        self._taken.clear()
        tasks: dict[str, asyncio.Task[str | None]] = {}
        running: set[asyncio.Task[str | None]] = set()
        async for source_image in self.sight():
            if reason := reason_to_refuse(source_image.licence, self.crawl.settings.only_licences):
                self.report(source_image.url, Failure("other_licence", reason))
                continue
            if source_image.url not in tasks:
                tasks[source_image.url] = asyncio.create_task(self._take(source_image))
                running.add(tasks[source_image.url])
            self._taken.append((source_image, tasks[source_image.url]))
            # Never more under way than the limit has room for, so the images kept do not depend on who is quickest.
            while running and len(running) >= min(IN_FLIGHT, limit - len(self._images) if limit else IN_FLIGHT):
                done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                await asyncio.gather(*done)  # A full disk ends the crawl now.
            if limit and len(self._images) >= limit:
                break
        await asyncio.gather(*running)

    async def _take(self, source_image: SourceImage) -> str | None:
        """Return the address from which the image was saved, if any."""
        for url in (source_image.url, *source_image.smaller):
            try:
                record = await self._image(url)
            except Failure as failure:
                self.report(url, failure)
                if failure.final and failure.kind != "opted_out":
                    continue
                return None
            if record and url not in self._images:
                self._images[url] = record
                self._findings.pop(url, None)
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
