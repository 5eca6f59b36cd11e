"""Licences as sites state them, and the filter on them."""

import re
from collections.abc import Collection

_DEED = re.compile(
    r"(?:https?:)?(?://)?(?:www\.)?creativecommons\.org/(?:licenses|publicdomain)/([a-z-]+)/(\d\.\d)"
    r"(?:/([a-z]{2,3})\b(?!\.))?\S*"
)
_YOUTUBE_REUSE = "Creative Commons Attribution license (reuse allowed)"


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
