"""Finding the images and links in a page or a sitemap."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import urldefrag, urljoin, urlsplit

from parsel import Selector
from scrapy.http import HtmlResponse, Response
from scrapy.linkextractors import IGNORED_EXTENSIONS
from w3lib.url import safe_url_string

from gunset.core.images import IMAGE_SUFFIXES
from gunset.crawlers.outcome import Failure
from gunset.crawlers.provenance import SourceImage, is_template, licence_name, suffix_of_url
from gunset.crawlers.web.fetcher import MAX_BYTES
from gunset.crawlers.web.politeness import NO_LINKS, OPT_OUTS, ROBOT_NAME, directives, header_directives

_FULL_SIZE = ("data-full", "data-full-url", "data-orig-file", "data-large", "data-zoom-image")
_SRCSETS = ("data-srcset", "data-lazy-srcset", "data-flickity-lazyload-srcset", "srcset")
_LAZY = (
    "data-original",
    "data-src",
    "data-lazy-src",
    "data-lazy",
    "data-flickity-lazyload",
    "data-flickity-lazyload-src",
)
_MAYBE_LAZY = ("data-image", "data-url")  # These also hold ids, and the addresses of pages.
_MAY_BE_IMAGE = re.compile(r"^(?!.*\.html?\b).*[./]")
_PLACEHOLDER = re.compile(r"(blank|spacer|pixel|placeholder|loading|loader|spinner|lazy\w*|transparent)\W[^/]*$", re.I)
_SRCSET_ENTRY = re.compile(r"[\s,]*(\S*[^\s,])(?:\s+(\d+(?:\.\d+)?)[wx])?")  # An address can hold commas.
_NEXT = re.compile(r"(next|older)( (page|posts|photos))?\W*|[›»→]", re.IGNORECASE)  # noqa: RUF001
_SITEMAP = re.compile(rb"<(\w+:)?(urlset|sitemapindex)\b")
_NO_PAGE = {f".{extension}" for extension in IGNORED_EXTENSIONS} | IMAGE_SUFFIXES


@dataclass
class Page:
    """`listed` are the entries of a sitemap. `opted_out` holds the directives that keep us from its images."""

    url: str
    pictures: list[SourceImage] = field(default_factory=list)  # Journals hold this name.
    links: list[str] = field(default_factory=list)
    next_pages: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)
    opted_out: str = ""


def parse_page(response: Response) -> Page:
    body = response.body
    try:
        if body.startswith(b"\x1f\x8b"):  # sitemap.xml.gz
            body = zlib.decompressobj(wbits=31).decompress(body, MAX_BYTES)
        if _SITEMAP.search(body[:2000]):
            return _parse_sitemap(response.url, body)
        return _parse_html(HtmlResponse(response.url, headers=response.headers, body=body))
    except (zlib.error, ValueError) as error:
        raise Failure("bad_page", f"it cannot be read: {error}", final=True) from error


def _parse_sitemap(url: str, body: bytes) -> Page:
    # Sitemaps are often sent with `noindex`, which speaks of the list itself and not of what it lists.
    root = Selector(body=body, type="xml")
    root.remove_namespaces()
    page = Page(url)
    for entry in root.xpath("//url | //sitemap"):
        locations = _absolute(url, entry.xpath("loc/text()").getall())
        for image in entry.xpath("image"):
            licence = licence_name(image.xpath("normalize-space(license)").get())
            for link in _absolute(url, image.xpath("loc/text()").getall()):
                page.pictures.append(SourceImage(link, next(iter(locations), url), licence))
        if not entry.xpath("image"):
            page.pictures += [SourceImage(link, url) for link in locations if is_image(link)]
            page.listed += [link for link in locations if not is_image(link)]
    return page


def _parse_html(response: HtmlResponse) -> Page:
    root, base = Selector(text=response.text, type="html"), response.base_url
    # lxml's own `attrib` is used throughout: parsel's fails on a template's leftovers, as in `<img {size}>`.
    metas = [meta.root.attrib for meta in root.xpath("//meta[@name][@content]")]
    stated = {meta["name"].lower(): meta["content"].strip() for meta in metas}
    asked = header_directives(response) | directives(
        meta["content"] for meta in metas if meta["name"].lower() in ("robots", ROBOT_NAME)
    )
    page = Page(response.url, opted_out=", ".join(sorted(asked & OPT_OUTS)))
    if not page.opted_out:
        page.pictures = list(_images(root, base, SourceImage("", response.url, None, stated.get("author") or None)))
    if not asked & NO_LINKS:
        for link in root.xpath("//a[@href] | //link[@href][@rel]"):
            relations = link.root.attrib.get("rel", "").lower().split()
            is_next = "next" in relations or _NEXT.fullmatch(link.xpath("normalize-space()").get(""))
            if "nofollow" not in relations and (is_next or link.root.tag == "a"):
                urls = _absolute(base, [link.root.attrib["href"]])
                (page.next_pages if is_next else page.links).extend(
                    url for url in urls if suffix_of_url(url) not in _NO_PAGE
                )
    return page


def _images(root: Selector, base: str, of_page: SourceImage) -> Iterator[SourceImage]:
    seen: set[str] = set()
    uses = Counter(root.xpath("//img[not(ancestor::noscript)]/@src").getall())
    for element in root.xpath("//img | //a[@href][not(.//img)]"):
        linked = _absolute(base, element.xpath("ancestor-or-self::a/@href").getall())
        urls = [url for url in linked if is_image(url)]
        if element.root.tag == "img":
            urls += [
                url for url in _absolute(base, _sources(element, uses)) if suffix_of_url(url) not in (".svg", ".ico")
            ]
        # A lazy image is often repeated, smaller, inside <noscript>.
        if urls and urls[0] not in seen:
            best, *smaller = dict.fromkeys(urls)
            seen.update(urls)
            credits = element.xpath("ancestor::figure[1]//*[@rel]")
            authors = [link.xpath("normalize-space()").get() for link in _related(credits, "author")]
            # A licence outside the figure is the page's, and covers its text rather than what it shows.
            licence = _only_licence(credits)
            author = next(iter(authors), of_page.author)
            yield of_page._replace(url=best, smaller=smaller, licence=licence, author=author)


def _sources(image: Selector, uses: Counter[str]) -> list[str]:
    """Return the addresses that an <img> offers, largest first. `uses` counts the page's images by `src`."""
    attributes = image.root.attrib
    offers = [*image.xpath("parent::picture/source | parent::source/ancestor::picture/source"), image]
    srcsets = [offer.root.attrib[name] for offer in offers for name in _SRCSETS if name in offer.root.attrib]
    entries = [entry for srcset in srcsets for entry in _SRCSET_ENTRY.findall(srcset)]
    by_size = [url for url, size in sorted(entries, key=lambda entry: -float(entry[1] or 1))]
    lazy = [attributes[name] for name in _LAZY if attributes.get(name)]
    maybe = [url for name in _MAYBE_LAZY if _MAY_BE_IMAGE.search(url := attributes.get(name, ""))]
    src = attributes.get("src", "")
    # Beside a sound lazy address, `src` is a placeholder; at one pixel, it is a counter.
    deferred = lazy + [attributes[name] for name in _SRCSETS[:-1] if name in attributes]
    is_stand_in = (deferred or maybe) and (uses[src] > 1 or _PLACEHOLDER.search(src))
    is_pixel = attributes.get("width") in ("0", "1") and attributes.get("height") in ("0", "1")
    plain = [] if is_stand_in or is_pixel or not all(map(is_template, deferred)) else [src]
    full = [attributes[name] for name in _FULL_SIZE if name in attributes]
    return [url for url in (*full, *by_size, *lazy, *maybe, *plain) if url.strip()]


def _related(links: Iterable[Selector], relation: str) -> list[Selector]:
    return [link for link in links if relation in link.root.attrib["rel"].lower().split()]


def _only_licence(links: Iterable[Selector]) -> str | None:
    """Return None if several are named, since nothing says which image has which."""
    licences = {licence_name(link.root.attrib.get("href")) for link in _related(links, "license")}
    return licences.pop() if len(licences) == 1 else None


def is_image(url: str) -> bool:
    return suffix_of_url(url) in IMAGE_SUFFIXES


def _absolute(base: str, links: Iterable[str]) -> list[str]:
    """Return the links as full addresses, without those that are none or that hold their content themselves."""
    urls = []
    for link in links:
        try:
            url = safe_url_string(urldefrag(urljoin(base, link.strip())).url)
            parts = urlsplit(url)
        except ValueError:
            continue
        if parts.scheme not in ("data", "blob", "javascript", "mailto", "tel", "about") and "@" not in parts.netloc:
            urls.append(url)
    return urls
