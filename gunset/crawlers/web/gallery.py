"""The spider for galleries and sitemaps."""

from collections import deque
from collections.abc import AsyncIterator
from functools import partial
from urllib.parse import urlsplit

from scrapy.http import Response

from gunset.crawlers.addresses import host_of
from gunset.crawlers.outcome import Failure, Row
from gunset.crawlers.provenance import SourceImage
from gunset.crawlers.settings import GallerySettings
from gunset.crawlers.web.pages import Page, is_image, parse_page
from gunset.crawlers.web.spider import ImageSpider


class GallerySpider(ImageSpider):
    """Walks one site breadth first. Images may lie on any host."""

    name = "gallery"

    async def sight(self) -> AsyncIterator[SourceImage]:
        settings = self.crawl.settings
        assert isinstance(settings, GallerySettings)
        # The walk through the journal finds what a deeper run gathered, too.
        waiting = deque([(settings.gallery, settings.depth if self.online else float("inf"))])
        sites, visited = {_site(settings.gallery)}, set()
        pages_read = 0
        while waiting:
            url, depth_left = waiting.popleft()
            if url in visited:
                continue
            if self.online and pages_read == settings.max_pages:
                self.report(url, Failure("page_limit", f"the crawl stopped at {pages_read:,} pages; see max_pages"))
                return
            visited.add(url)
            pages_read += 1
            if not (record := await self.read(url, partial(self._read_page, url))):
                continue
            page = Page(**record)
            visited.add(page.url)
            if url == settings.gallery:
                sites.add(_site(page.url))
            if _site(page.url) not in sites:
                self.report(url, Failure("other_site", f"it redirects to another site, {host_of(page.url)}"))
                continue
            if page.opted_out:
                self.report(url, Failure("opted_out", f"the page tells robots {page.opted_out}"))
            for link in (*page.links, *page.next_pages, *page.listed):
                if link.startswith("file:"):
                    self.report(link, Failure("refused_link", "it points at a file on this machine"))
            for image in page.pictures:
                yield SourceImage(*image)
            waiting.extend((link, depth_left - 1) for link in _within(page.listed, sites, settings))
            if depth_left > 0:
                waiting.extendleft((link, depth_left) for link in _within(page.next_pages, sites, settings))
                waiting.extend((link, depth_left - 1) for link in _within(page.links, sites, settings))

    def _read_page(self, url: str, response: Response) -> Row:
        kind = response.headers.get("Content-Type") or b""
        if kind.startswith(b"image/") or (is_image(url) and b"html" not in kind):
            self.save_image(url, response)
            return vars(Page(url, pictures=[SourceImage(url)]))
        return vars(parse_page(response))


def _site(url: str) -> tuple[str, int | None]:
    return host_of(url).removeprefix("www."), urlsplit(url).port


def _within(links: list[str], sites: set[tuple[str, int | None]], settings: GallerySettings) -> list[str]:
    return [link for link in links if _site(link) in sites and (not settings.follow or settings.follow.search(link))]
