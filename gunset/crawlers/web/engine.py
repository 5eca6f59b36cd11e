"""The child process: Scrapy, with safe settings, running one spider."""

from collections.abc import Callable
from typing import Any

from scrapy.crawler import AsyncCrawlerProcess

from gunset.core.errors import GunsetError
from gunset.crawlers.addresses import user_agent
from gunset.crawlers.settings import GallerySettings, MediaWikiSettings, UrlListSettings
from gunset.crawlers.web.fetcher import MAX_BYTES
from gunset.crawlers.web.gallery import GallerySpider
from gunset.crawlers.web.launch import Crawl
from gunset.crawlers.web.mediawiki import MediaWikiSpider
from gunset.crawlers.web.spider import IN_FLIGHT, ImageSpider, UrlListSpider

_SPIDERS: dict[type, type[ImageSpider]] = {
    GallerySettings: GallerySpider,
    MediaWikiSettings: MediaWikiSpider,
    UrlListSettings: UrlListSpider,
}

_SCRAPY_SETTINGS = {
    # The fetcher does these itself: Scrapy's own ignore Retry-After and Crawl-delay, and take a 503 for consent.
    "ROBOTSTXT_OBEY": False,
    "RETRY_ENABLED": False,
    "REDIRECT_ENABLED": False,
    "METAREFRESH_ENABLED": False,
    "DOWNLOAD_DELAY": 0,
    "CONCURRENT_REQUESTS": 2 * IN_FLIGHT,
    "CONCURRENT_REQUESTS_PER_DOMAIN": IN_FLIGHT,
    "DOWNLOAD_HANDLERS": dict.fromkeys(("file", "ftp", "s3", "data")),
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "DOWNLOAD_MAXSIZE": MAX_BYTES,
    "RESPONSE_MAX_ACTIVE_SIZE": 0,
    "TWISTED_DNS_RESOLVER": "scrapy.resolver.CachingHostnameResolver",
    "COOKIES_ENABLED": False,
    # No extension is needed, and two of them open consoles that run Python.
    "EXTENSIONS_BASE": {},
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "DEFAULT_REQUEST_HEADERS": {"Accept": "*/*"},
    "LOG_LEVEL": "WARNING",
    "LOG_VERSIONS": [],
}


def run_spider(crawl: Crawl, send: Callable[[Any], None]) -> None:
    """Send 1 for each image, and at the end the Outcome."""
    own = {"USER_AGENT": user_agent(crawl.contact), "DOWNLOAD_TIMEOUT": crawl.settings.timeout_seconds}
    process = AsyncCrawlerProcess(_SCRAPY_SETTINGS | own)
    crawler = process.create_crawler(_SPIDERS[type(crawl.settings)])
    process.crawl(crawler, crawl=crawl, advance=send)
    process.start(install_signal_handlers=False)
    # Scrapy logs a spider's exception and carries on as if all were well.
    spider = crawler.spider
    if not isinstance(spider, ImageSpider):
        raise GunsetError(f"Scrapy did not start; see the log in {crawl.folder}.")
    send(spider.outcome())
