"""Starting a spider in a child process, since Scrapy's reactor cannot run twice in one."""

from dataclasses import dataclass
from pathlib import Path

from gunset.core.findings import Finding
from gunset.core.processes import run_in_child
from gunset.core.progress import progress
from gunset.crawlers.addresses import host_of, named_hosts, require_contact
from gunset.crawlers.journal import Journal
from gunset.crawlers.outcome import Outcome
from gunset.crawlers.provenance import SourceImage
from gunset.crawlers.settings import UrlListSettings, WebSettings, without_extras


@dataclass
class Crawl:
    """What the child is told. `named_hosts` may be private; `listed` is the content of a list of URLs."""

    settings: WebSettings
    folder: Path
    contact: str | None
    named_hosts: set[str]
    listed: list[SourceImage]


def gather_images(settings: WebSettings, journal: Journal, base: Path, contact: str | None) -> Outcome:
    listed: list[SourceImage] = []
    findings: list[Finding] = []
    if isinstance(settings, UrlListSettings):
        from gunset.crawlers.lists import read_image_list

        listed, findings = read_image_list(base / settings.urls)
        urls = [source_image.url for source_image in listed]
    else:
        urls = [settings.location]
    require_contact(contact, map(host_of, urls))
    hosts = named_hosts(urls, settings.private_hosts)
    crawl = Crawl(without_extras(settings), journal.folder, contact, hosts, listed)
    outcome = run_crawl(crawl, journal)
    outcome.findings += findings
    return outcome


def run_crawl(crawl: Crawl, journal: Journal) -> Outcome:
    with progress(f"Crawling {crawl.settings.location}", crawl.settings.limit) as advance:
        for message in run_in_child("gunset.crawlers.web.engine:run_spider", crawl, journal.log):
            if isinstance(message, Outcome):
                outcome = message
            else:
                advance(message)
    return outcome
