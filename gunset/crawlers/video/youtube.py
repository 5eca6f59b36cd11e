"""YouTube's addresses and ids."""

import re

from gunset.crawlers.addresses import host_of, is_within

_ID = r"([A-Za-z0-9_-]{11})(?![\w-])"
_IN_ADDRESS = re.compile(rf"(?:[?&]v=|youtu\.be/|/shorts/|/live/|/embed/(?!videoseries)){_ID}")
_WITH_JUNK = re.compile(rf"{_ID}(?:[&?#+].*)?")  # Published lists have ids such as `55MglhKhTwk&t=72s`.


def is_youtube(url: str) -> bool:
    return url.startswith("ytsearch") or is_within(host_of(url), ("youtube.com", "youtu.be"))


def youtube_id(text: str) -> str | None:
    """Return the id in a video's address, or in an id with the rest of an address after it."""
    match = _WITH_JUNK.fullmatch(text) or (_IN_ADDRESS.search(text) if "://" in text and is_youtube(text) else None)
    return match[1] if match else None


def canonical_url(text: str) -> str:
    """Return one address for all the ways of naming a YouTube video; anything else stays as it is."""
    return f"https://www.youtube.com/watch?v={video}" if (video := youtube_id(text)) else text
