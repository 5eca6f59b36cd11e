"""Which videos are worth downloading, and YouTube's addresses and ids."""

import re
from collections.abc import Iterable

from gunset.crawlers.addresses import host_of, is_within
from gunset.crawlers.outcome import Row
from gunset.crawlers.provenance import reason_to_refuse
from gunset.crawlers.settings import VideoSettings

_ID = r"([A-Za-z0-9_-]{11})(?![\w-])"
_IN_ADDRESS = re.compile(rf"(?:[?&]v=|youtu\.be/|/shorts/|/live/|/embed/(?!videoseries)){_ID}")
_WITH_JUNK = re.compile(rf"{_ID}(?:[&?#+].*)?")  # Published lists have ids such as `55MglhKhTwk&t=72s`.

# For footage that was not filed under Gaming. Titles that real footage shares, such as Battlefield, are not here.
_GAME_WORDS = (
    *("gameplay", "playthrough", "let's play", "speedrun", "call of duty", "warzone", "counter-strike", "cs:go"),
    *("csgo", "cs2", "fortnite", "pubg", "valorant", "gta", "tarkov", "apex legends", "roblox", "minecraft", "h3vr"),
)


def is_youtube(url: str) -> bool:
    return url.startswith("ytsearch") or is_within(host_of(url), ("youtube.com", "youtu.be"))


def youtube_id(text: str) -> str | None:
    """Return the id in a video's address, or in an id with the rest of an address after it."""
    match = _WITH_JUNK.fullmatch(text) or (_IN_ADDRESS.search(text) if "://" in text and is_youtube(text) else None)
    return match[1] if match else None


def canonical_url(text: str) -> str:
    """Return one address for all the ways of naming a YouTube video; anything else stays as it is."""
    return f"https://www.youtube.com/watch?v={video}" if (video := youtube_id(text)) else text


def reason_to_skip(settings: VideoSettings, facts: Row, *, is_complete: bool = True) -> str | None:
    """Return why the filters leave a video out. A playlist's entry is not complete: it may lack any fact."""
    title, duration = facts.get("title") or "", facts.get("duration")
    categories = {category.casefold() for category in facts.get("categories") or ()}
    wanted_categories = {category.casefold() for category in settings.only_categories}
    if duration is not None and duration < (settings.min_duration_seconds or 0):
        return f"it lasts {duration:g} s, and min_duration_seconds is {settings.min_duration_seconds:g}"
    if duration is not None and duration > (settings.max_duration_seconds or duration):
        return f"it lasts {duration:g} s, and max_duration_seconds is {settings.max_duration_seconds:g}"
    if word := _find_word(title, settings.title_lacks):
        return f"its title has '{word}', which title_lacks names"
    if (title or is_complete) and settings.title_has and not _find_word(title, settings.title_has):
        return f"its title, '{title}', has no word of title_has"
    keep_games = settings.keep_games or "gaming" in wanted_categories
    if not keep_games and ("gaming" in categories or _find_word(title, _GAME_WORDS)):
        return f"'{title}' looks like game footage; set keep_games to take it"
    if skipped := categories & {category.casefold() for category in settings.skip_categories}:
        return f"it is in the category '{min(skipped)}', which skip_categories names"
    if is_complete and wanted_categories and not categories & wanted_categories:
        return "it is in no category of only_categories"
    return reason_to_refuse(facts.get("licence"), settings.only_licences) if is_complete else None


def _find_word(title: str, words: Iterable[str]) -> str | None:
    return next((word for word in words if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", title, re.IGNORECASE)), None)
