"""Reading what a MediaWiki API sends back."""

import re
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import unquote, urljoin

from parsel import Selector

from gunset.crawlers.outcome import Row
from gunset.crawlers.provenance import SourceImage, licence_name

METADATA = ("LicenseShortName", "LicenseUrl", "Artist", "Attribution")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")


class Section(NamedTuple):
    """`links` are the articles that its prose links to; `files` are names without `File:`."""

    heading: str
    links: list[str]
    files: list[str]

    def is_about(self, names: Collection[str]) -> bool:
        """Whether the heading is one of `names`, or names what the section's first link leads to."""
        heading = _words(self.heading)
        if any(_words(name) == heading for name in names):
            return True
        # Prose mentions other guns in passing, so a link counts only if the heading shares a word with it.
        return any(link in names and not set(_words(link)).isdisjoint(heading) for link in self.links[:1])


class Article(NamedTuple):
    """`title` is the one after redirects, and `part` is the section that a redirect pointed to."""

    title: str
    part: str | None
    sections: list[Section]

    def about(self, names: Collection[str]) -> list[Section]:
        return [section for section in self.sections if section.is_about(names)]


def merge_pages(batch: dict[str, Row], reply: Row) -> None:
    """Add a reply's pages to those of its batch. The first `imageinfo` stays: later ones are superseded versions."""
    pages = reply.get("query", {}).get("pages", [])
    for page in pages.values() if isinstance(pages, dict) else pages:  # Old wikis key them by id.
        batch[page["title"]] = page | batch.get(page["title"], {})


def describe_file(info: Row, api: str) -> SourceImage:
    # PHP writes an empty mapping as a list.
    stated = {name: _text(str(field["value"])) for name, field in (info.get("extmetadata") or {}).items()}
    return SourceImage(
        url=urljoin(api, info.get("thumburl") or info["url"]),
        page=urljoin(api, info["descriptionurl"]) if "descriptionurl" in info else None,
        licence=licence_name(stated.get("LicenseShortName") or stated.get("LicenseUrl")),
        author=stated.get("Artist") or stated.get("Attribution") or None,
    )


def read_sections(html: str) -> list[Section]:
    """Return the parts of an article that hold images. The part before the first heading has an empty one."""
    sections = [Section("", [], [])]
    for element in Selector(text=html, type="html").css(
        f"{', '.join(_HEADINGS)}, p a[title], a.image, a.mw-file-description"
    ):
        if element.root.tag in _HEADINGS:
            sections.append(Section(element.xpath("normalize-space()").get(""), [], []))
        elif {"image", "mw-file-description"} & set(element.root.attrib.get("class", "").split()):
            sections[-1].files.append(unquote(element.root.attrib["href"]).rpartition(":")[2].replace("_", " "))
        elif "title" in element.root.attrib:
            sections[-1].links.append(element.root.attrib["title"])
    return [section._replace(links=section.links[:1]) for section in sections if section.files]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _text(html: str) -> str:
    hidden = "ancestor::style or ancestor::script or ancestor::*[contains(translate(@style, ' ', ''), 'display:none')]"
    parts = Selector(text=f"<div>{html}</div>", type="html").xpath(f"//text()[not({hidden})] | //br").getall()
    return " ".join("".join(" " if part == "<br>" else part for part in parts).split())
