"""Gathering images from a site, a wiki or a list into a folder."""

from collections.abc import Sequence

from gunset.core.errors import GunsetError
from gunset.core.files import PathLike, user_path
from gunset.crawlers.gather import gather_to_folder
from gunset.crawlers.outcome import Gathered
from gunset.crawlers.settings import LIST_SUFFIXES

_COLUMNS = ["file", "url", "page", "licence", "author", "gathered_at", "group", "tags", "width", "height", "sha256"]


def crawl(
    url: PathLike,
    out: PathLike,
    *,
    contact: str | None = None,
    depth: int | None = None,
    limit: int | None = None,
    delay_seconds: float | None = None,
    timeout_seconds: float | None = None,
    only_licences: str | Sequence[str] = (),
    private_hosts: str | Sequence[str] = (),
    follow: str | None = None,
    max_pages: int | None = None,
    category: str | Sequence[str] = (),
    page: str | Sequence[str] = (),
    search: str | Sequence[str] = (),
    model: str | Sequence[str] = (),
    width: int | str | None = None,
    keep_games: bool = False,
    recrawl: bool = False,
) -> Gathered:
    """Save the images of a gallery, a sitemap, a wiki's api.php or a file of URLs, with sources.csv.

    A second call with the same `out` goes on where the first stopped, and with `recrawl` it also looks for
    what the site has added. None stands for the source's default.
    """
    url = str(url)
    if "://" not in url and (user_path(url).suffix.lower() in LIST_SUFFIXES or user_path(url).is_file()):
        kind = "urls"
    elif category or page or search or model or url.partition("?")[0].endswith("/api.php"):
        kind = "mediawiki"
    elif user_path(url).is_dir():
        raise GunsetError(f"{url} is a folder; name a web address, or a file with a URL on each line.")
    else:
        kind = "gallery"
    options = {"depth": depth, "limit": limit, "delay_seconds": delay_seconds, "timeout_seconds": timeout_seconds}
    filters = {"only_licences": only_licences, "private_hosts": private_hosts, "follow": follow, "max_pages": max_pages}
    wiki = {"category": category, "page": page, "search": search, "model": model, "width": width}
    settings = {kind: url, **options, **filters, **wiki, "keep_games": keep_games or None}
    return gather_to_folder(kind, settings, user_path(out), contact, "sources.csv", _COLUMNS, recrawl)
