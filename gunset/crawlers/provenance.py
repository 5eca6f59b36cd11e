"""Where a gathered image came from: its page, the name that it gets, and its licence."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from gunset.core.checksums import digest

_DEED = re.compile(
    r"(?:https?:)?(?://)?(?:www\.)?creativecommons\.org/(?:licenses|publicdomain)/([a-z-]+)/(\d\.\d)"
    r"(?:/([a-z]{2,3})\b(?!\.))?\S*"
)
_YOUTUBE_REUSE = "Creative Commons Attribution license (reuse allowed)"


class SourceImage(NamedTuple):
    """`smaller` are other addresses of the image, best first, for when `url` turns out to hold none."""

    url: str
    page: str | None = None
    licence: str | None = None
    author: str | None = None
    group: str | None = None
    tags: Sequence[str] = ()
    smaller: Sequence[str] = ()


def readable_stem(name: str, *identity: str) -> str:
    """Return a stem that recalls `name`, is safe on every file system, and differs for each `identity`."""
    letters = unicodedata.normalize("NFKD", PurePosixPath(name).stem).encode("ascii", "ignore").decode()
    words = re.sub(r"[^A-Za-z0-9]+", "-", letters)[:60].strip("-")
    return f"{words}-{digest(*identity)[:12]}".lstrip("-")


def stem_for_url(url: str) -> str:
    return readable_stem(unquote(urlsplit(url).path), url)


def suffix_of_url(url: str) -> str:
    return PurePosixPath(urlsplit(url).path).suffix.lower()


def is_template(url: str) -> bool:
    """Whether the address has a gap for a script to fill, as in `gun_{width}x.jpg`."""
    return bool(re.search(r"\{.*\}|__\w*(width|size)\w*__", unquote(url), re.IGNORECASE))


def licence_name(stated: str | None) -> str | None:
    """Return the short name of a Creative Commons deed's address, as Commons writes it; other text stays as it is."""
    if deed := _DEED.fullmatch((stated or "").strip()):
        terms, version, country = deed.groups()
        special = {"zero": "CC0", "mark": "Public domain"}
        return special.get(terms) or f"CC {terms.upper()} {version} {country or ''}".strip()
    return "CC BY" if stated == _YOUTUBE_REUSE else stated or None


def reason_to_refuse(licence: str | None, wanted: Collection[str]) -> str | None:
    """Return why `licence` fails the filter. `CC BY` takes any version of it, but not `CC BY-NC`."""
    terms, version = _parts(licence or "")
    if not wanted or any(terms == asked and number in ("", version) for asked, number in map(_parts, wanted)):
        return None
    return f"its licence is {licence or 'not stated'}, and only_licences asks for {', '.join(wanted)}"


def _parts(licence: str) -> tuple[str, str]:
    terms, version, *_ = [*re.split(r"(\d\.\d)", (licence_name(licence) or "").lower()), ""]
    terms = re.sub(r"[\W_]", "", terms)
    return ("cc0", "") if terms == "cc0" else ({"pd": "publicdomain"}.get(terms, terms), version)
