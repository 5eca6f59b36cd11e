"""The spider for MediaWiki sites, such as Wikimedia Commons and IMFDB."""

import json
from collections import deque
from collections.abc import AsyncIterator, Sequence
from typing import Any
from urllib.parse import urlencode, urljoin

from scrapy.http import Response

from gunset.core.images import IMAGE_SUFFIXES
from gunset.crawlers.addresses import host_of
from gunset.crawlers.outcome import Failure, Row
from gunset.crawlers.provenance import SourceImage, suffix_of_url
from gunset.crawlers.settings import MediaWikiSettings
from gunset.crawlers.web.politeness import is_wikimedia
from gunset.crawlers.web.spider import ImageSpider
from gunset.crawlers.web.wiki_replies import (
    METADATA,
    Article,
    Section,
    describe_file,
    info_of,
    lacks_rendering,
    merge_pages,
    names_drawn_work,
    pages_of,
    read_sections,
    thumbnail_width_below,
)

_BATCH = 50  # The most titles, and the most renderings, that one request may ask for.
_ARTICLES, _FILES, _CATEGORIES = 0, 6, 14


class MediaWikiSpider(ImageSpider):
    name = "mediawiki"

    @property
    def wiki(self) -> MediaWikiSettings:
        assert isinstance(self.crawl.settings, MediaWikiSettings)
        return self.crawl.settings

    async def sight(self) -> AsyncIterator[SourceImage]:
        self._unanswered = 0
        finders = {"category": self._category, "page": self._article, "search": self._search, "model": self._models}
        queries = [(kind, text.strip()) for kind in finders for text in getattr(self.wiki, kind)]
        turns = [self._or_report(kind, text, finders[kind](text)) for kind, text in queries]
        async for source_image in _in_turn(turns):
            yield source_image

    async def _or_report(self, kind: str, text: str, found: AsyncIterator[SourceImage]) -> AsyncIterator[SourceImage]:
        unanswered, is_empty = self._unanswered, True
        async for source_image in found:
            is_empty = False
            yield source_image
        if is_empty and self._unanswered == unanswered:  # To the wiki, a misspelt name is no error.
            remedy = "check its spelling and capitals" + (", or raise depth" if kind == "category" else "")
            self.report(text, Failure("nothing_matched", f"nothing matched this {kind}; {remedy}"))

    async def _category(self, name: str) -> AsyncIterator[SourceImage]:
        async for category in self._category_tree(name):
            tags = [category.partition(":")[2]]
            async for file in self._files(generator="categorymembers", gcmtitle=category, gcmtype="file", gcmlimit=50):
                if source_image := self._source_image(file):
                    yield source_image._replace(tags=tags)
            titles = [title async for title in self._members(category, _ARTICLES)]
            async for title in self._unless_drawn(titles, is_wanted=names_drawn_work(name)):
                async for source_image in self._article(title):
                    yield source_image._replace(tags=[*tags, *source_image.tags])

    async def _search(self, words: str) -> AsyncIterator[SourceImage]:
        async for file in self._files(generator="search", gsrsearch=words, gsrnamespace=_FILES, gsrlimit=_BATCH):
            if source_image := self._source_image(file):
                yield source_image._replace(tags=[words])

    async def _article(self, title: str) -> AsyncIterator[SourceImage]:
        article = await self._read_article(title)
        async for section, source_image in self._images_of(article.sections):
            yield source_image._replace(group=self._address_of(article.title), tags=section.tags or [article.title])

    async def _models(self, name: str) -> AsyncIterator[SourceImage]:
        models = [name]
        if name.lower().startswith("category:"):
            categories = self._category_tree(name)
            models = [title async for category in categories async for title in self._members(category, _ARTICLES)]
        async for source_image in _in_turn([self._model(model) for model in models]):
            yield source_image

    async def _model(self, name: str) -> AsyncIterator[SourceImage]:
        """Yield the images on a gun's own article, then the stills in its section of each film that links to it."""
        article, name = await self._read_article(name), name.replace("_", " ")
        # A name that leads to one part of an article is one model of a series, and the others are not wanted.
        names, films = {name, article.part or article.title}, []
        backlinks = {"bltitle": article.title, "blnamespace": _ARTICLES, "blredirect": 1, "bllimit": "max"}
        async for link in self._list("backlinks", **backlinks):
            if "redirect" not in link:
                films.append(link["title"])
            elif not article.part or link["title"].casefold() == name.casefold():
                names.add(link["title"])
                films += [film["title"] for film in link.get("redirlinks", [])]
        own = article.about(names) if article.part else article.sections
        async for section, source_image in self._images_of(own):
            if not (self._leaves_drawn and section.is_drawn):
                yield source_image._replace(tags=[name])
        async for film in self._unless_drawn([film for film in dict.fromkeys(films) if film != article.title]):
            async for _, source_image in self._images_of((await self._read_article(film)).about(names)):
                yield source_image._replace(group=self._address_of(film), tags=[name])

    @property
    def _leaves_drawn(self) -> bool:
        return self.online and not self.wiki.keep_games  # What an earlier run fetched stays.

    async def _unless_drawn(self, titles: list[str], is_wanted: bool = False) -> AsyncIterator[str]:
        """Yield the titles of the articles that are not on video games or animation."""
        for batch in _batches(titles):
            drawn = set()
            if self._leaves_drawn and not is_wanted:
                unanswered, drawn = self._unanswered, set(filter(names_drawn_work, batch))
                async for reply in self._query(titles="|".join(batch), prop="categories", cllimit="max"):
                    for page in pages_of(reply):
                        if any(names_drawn_work(category["title"]) for category in page.get("categories", [])):
                            drawn.add(page["title"])
                if self._unanswered > unanswered:
                    continue
            for title in batch:
                if title in drawn:
                    self.report(title, Failure("game_or_animation", "its guns are drawn; set keep_games to take it"))
                else:
                    yield title

    def _address_of(self, title: str) -> str:
        """As an address, a film is the same group in every source that draws on this wiki."""
        query = urlencode({"title": title.replace(" ", "_")}, safe="(),:/'!")
        return urljoin(self.wiki.mediawiki, f"index.php?{query}")

    async def _category_tree(self, name: str) -> AsyncIterator[str]:
        name = name[len("category:") :] if name.lower().startswith("category:") else name
        waiting = deque([(f"Category:{name.replace('_', ' ')}", 0)])
        seen = {waiting[0][0]}
        while waiting:
            category, level = waiting.popleft()
            yield category
            if level < self.wiki.depth or not self.online:  # The journal may hold a deeper run's images.
                async for title in self._members(category, _CATEGORIES):
                    if title not in seen:
                        seen.add(title)
                        waiting.append((title, level + 1))

    async def _members(self, category: str, namespace: int) -> AsyncIterator[str]:
        async for member in self._list("categorymembers", cmtitle=category, cmnamespace=namespace, cmlimit="max"):
            yield member["title"]

    async def _read_article(self, title: str) -> Article:
        reply = await self._ask(action="parse", page=title, prop="text", redirects=1, disableeditsection=1)
        sections = [Section(*section) for section in reply.get("sections", [])]
        return Article(reply.get("title", title), reply.get("part"), sections)

    async def _images_of(self, sections: Sequence[Section]) -> AsyncIterator[tuple[Section, SourceImage]]:
        for names in _batches(list(dict.fromkeys(name for section in sections for name in section.files))):
            async for file in self._files(titles="|".join(f"File:{name}" for name in names)):
                if source_image := self._source_image(file):
                    for section in sections:
                        if file["title"].partition(":")[2] in section.files:
                            yield section, source_image

    async def _files(self, **selection: Any) -> AsyncIterator[Row]:
        width = self.wiki.width or (1280 if is_wikimedia(host_of(self.wiki.mediawiki)) else "original")
        details = {"prop": "imageinfo", "iiprop": "url|extmetadata", "iiextmetadatafilter": "|".join(METADATA)}
        batch: dict[str, Row] = {}
        async for reply in self._query(
            **selection, **details, **({} if width == "original" else {"iiurlwidth": width})
        ):
            merge_pages(batch, reply)
            if "batchcomplete" in reply or "continue" not in reply:
                files = await self._with_narrower_renderings(batch)
                for file in sorted(files.values(), key=lambda file: (file.get("index", 0), file["title"])):
                    yield file
                batch = {}

    async def _with_narrower_renderings(self, files: dict[str, Row]) -> dict[str, Row]:
        """Give each file whose original would be refused the widest standard rendering, or leave it out."""
        narrow = [title for title, file in files.items() if self._needs_rendering(info_of(file))]
        kept = {title: file for title, file in files.items() if title not in narrow}
        by_width: dict[int, list[str]] = {}
        for title, info in (await self._infos(narrow, iiprop="size")).items():
            if width := thumbnail_width_below(info.get("width", 0)):
                by_width.setdefault(width, []).append(title)
            else:
                self.report(title, Failure("not_a_picture", "it is too small for the wiki to render"))
        for width, titles in by_width.items():
            for title, info in (await self._infos(titles, iiprop="url", iiurlwidth=width)).items():
                if "thumburl" in info and not lacks_rendering(info):
                    kept[title] = files[title] | {"imageinfo": [info_of(files[title]) | info]}
                else:
                    self.report(title, Failure("missing_file", "the wiki offers only its original"))
        return kept

    def _needs_rendering(self, info: Row) -> bool:
        if not lacks_rendering(info) or self.has_saved(url := urljoin(self.wiki.mediawiki, info["thumburl"])):
            return False
        # Wikimedia refuses originals to scripts.
        return (
            is_wikimedia(host_of(url)) or is_wikimedia(host_of(self.wiki.mediawiki)) or self.journal.refused_at(url) > 0
        )

    async def _infos(self, titles: list[str], **details: Any) -> dict[str, Row]:
        pages: dict[str, Row] = {}
        for batch in _batches(titles):
            async for reply in self._query(titles="|".join(batch), prop="imageinfo", **details):
                merge_pages(pages, reply)
        return {title: info_of(pages[title]) for title in titles if title in pages}

    def _source_image(self, file: Row) -> SourceImage | None:
        # A file in a shared repository is `missing` too, so only the lack of an address tells.
        if not (url := info_of(file).get("url")):
            self.report(file["title"], Failure("missing_file", "the wiki has no such file"))
        elif suffix_of_url(url) not in IMAGE_SUFFIXES:
            self.report(file["title"], Failure("not_a_picture", "it is a drawing, a document, a sound or a video"))
        else:
            return describe_file(info_of(file), self.wiki.mediawiki)
        return None

    async def _list(self, name: str, **parameters: Any) -> AsyncIterator[Row]:
        async for reply in self._query(list=name, **parameters):
            for entry in reply.get("query", {}).get(name, []):
                yield entry

    async def _query(self, **parameters: Any) -> AsyncIterator[Row]:
        followed: list[Row] = []
        onward: Row | None = {}
        while onward is not None and onward not in followed:
            followed.append(onward)
            if reply := await self._ask(action="query", **parameters, **onward):
                yield reply
            onward = reply.get("continue")

    async def _ask(self, **parameters: Any) -> Row:
        query = urlencode(parameters | {"format": "json", "formatversion": 2, "maxlag": 5})
        reply = await self.read(f"{self.wiki.mediawiki.partition('?')[0]}?{query}", _parse_reply, api=True)
        self._unanswered += reply is None
        return reply or {}


def _batches(titles: list[str]) -> list[list[str]]:
    return [titles[start : start + _BATCH] for start in range(0, len(titles), _BATCH)]


def _parse_reply(response: Response) -> Row:
    try:
        reply = dict(json.loads(response.body))
    except (ValueError, TypeError) as error:
        remedy = "give the address of the wiki's api.php, which its Special:Version page lists"
        raise Failure("api_error", f"the reply is not a MediaWiki API's; {remedy}") from error
    refusal = reply.get("error")
    if refusal and refusal.get("code") != "missingtitle":
        raise Failure("api_error", f"the wiki answered {refusal.get('code')}: {refusal.get('info')}")
    if parsed := reply.get("parse"):  # An article's HTML would swell the journal.
        part = (parsed.get("redirects") or [{}])[-1].get("tofragment")
        return {"title": parsed["title"], "part": part, "sections": read_sections(parsed["text"])}
    return reply


async def _in_turn(sources: list[AsyncIterator[SourceImage]]) -> AsyncIterator[SourceImage]:
    """Take one from each in turn, so that a limit is shared among them."""
    waiting = deque(sources)
    while waiting:
        source = waiting.popleft()
        if source_image := await anext(source, None):
            waiting.append(source)
            yield source_image
