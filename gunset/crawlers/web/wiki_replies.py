"""Reading what a MediaWiki API sends back."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from parsel import Selector

from gunset.crawlers.outcome import Row
from gunset.crawlers.provenance import SourceImage, licence_name

METADATA = ("LicenseShortName", "LicenseUrl", "Artist", "Attribution")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_EPISODE = re.compile(r"\b(season|series \d+|episode|s\d+ ?e\d+)\b|^[\"“]", re.IGNORECASE)
# Whole names, since a film "based on a video game" has real guns in it.
_DRAWN = re.compile(r"(category:)?(video ?games?|anime|animation|animated .*|cartoons?)|.* \((vg|video game)\)", re.I)
_THUMBNAIL_WIDTHS = (20, 40, 60, 120, 250, 330, 500, 960, 1280, 1920, 3840)  # Wikimedia serves no others.


class Section(NamedTuple):
    """`links` are the articles that its prose links to; `files` are names without `File:`.

    `within` has the heading and the links of each section that holds it, from the nearest outwards.
    """

    heading: str
    links: list[str]
    files: list[str]
    within: Sequence[tuple[str, list[str]]] = ()

    def is_about(self, names: Collection[str]) -> bool:
        """Whether it names one of `names`, or lies in a section that does and names no other gun itself."""
        words = {word for name in names for word in _words(name)}
        for heading, links in ((self.heading, self.links), *self.within):
            # Prose mentions other guns in passing, so a link counts only if the heading shares a word with it.
            named = [link for link in links[:1] if not set(_words(link)).isdisjoint(_words(heading))]
            if any(name in named or _words(name) == _words(heading) for name in names):
                return True
            # Episodes and actors have headings too, but no model number and no maker.
            if named and not _EPISODE.search(heading) and (re.search(r"\d", heading) or words & set(_words(heading))):
                return False
        return False

    @property
    def tags(self) -> list[str]:
        """Its heading, and those above it that have prose with a link, as a gun's has and a list's has not."""
        return [self.heading, *(heading for heading, links in self.within if links)] if self.heading else []

    @property
    def is_drawn(self) -> bool:
        return any(map(names_drawn_work, (self.heading, *(heading for heading, _ in self.within))))


class Article(NamedTuple):
    """`title` is the one after redirects, and `part` is the section that a redirect pointed to."""

    title: str
    part: str | None
    sections: list[Section]

    def about(self, names: Collection[str]) -> list[Section]:
        return [section for section in self.sections if section.is_about(names)]


def pages_of(reply: Row) -> Iterable[Row]:
    pages = reply.get("query", {}).get("pages", [])
    return pages.values() if isinstance(pages, dict) else pages  # Old wikis key them by id.


def merge_pages(batch: dict[str, Row], reply: Row) -> None:
    """Add a reply's pages to those of its batch. The first `imageinfo` stays: later ones are superseded versions."""
    for page in pages_of(reply):
        batch[page["title"]] = page | batch.get(page["title"], {})


def names_drawn_work(name: str) -> bool:
    """Whether a category, a heading or an article's title is that of video games or animation."""
    return bool(_DRAWN.fullmatch(name.replace("_", " ").strip()))


def info_of(file: Row) -> Row:
    return (file.get("imageinfo") or [{}])[0]


def lacks_rendering(info: Row) -> bool:
    """Whether the wiki offers the original for a rendering, as it does if the file is no wider than was asked."""
    return "thumburl" in info and urlsplit(info["thumburl"]).path == urlsplit(info["url"]).path


def thumbnail_width_below(width: int) -> int | None:
    return max((step for step in _THUMBNAIL_WIDTHS if step < width), default=None)


def describe_file(info: Row, api: str) -> SourceImage:
    # PHP writes an empty mapping as a list.
    stated = {name: _text(str(field["value"])) for name, field in (info.get("extmetadata") or {}).items()}
    return SourceImage(
        url=urljoin(api, info.get("thumburl") or info["url"]),
        page=urljoin(api, info["descriptionurl"]) if "descriptionurl" in info else None,
        licence=licence_name(stated.get("LicenseShortName") or stated.get("LicenseUrl")),
        author=stated.get("Attribution") or stated.get("Artist") or None,
    )


def read_sections(html: str) -> list[Section]:
    """Return the parts of an article that hold images. The part before the first heading has an empty one."""
    sections = [Section("", [], [])]
    still_open: dict[str, Section] = {}  # By tag, from the outermost.
    for element in Selector(text=html, type="html").css(
        f"{', '.join(_HEADINGS)}, p a[title], a.image, a.mw-file-description"
    ):
        if element.root.tag in _HEADINGS:
            still_open = {tag: section for tag, section in still_open.items() if tag < element.root.tag}
            within = [(section.heading, section.links[:1]) for section in reversed(still_open.values())]
            sections.append(Section(element.xpath("normalize-space()").get(""), [], [], within))
            still_open[element.root.tag] = sections[-1]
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
