"""Which licences let an image be shared, and what else must hold before anything is published."""

import re

import pandas as pd

from gunset.core.checksums import checksum_or_none
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items

# Texts are compared in lower case, with a space for each separator: `CC-BY-4.0` is `cc by 4.0`.
_PORTS = (
    "am ar at au az be bg br ca ch cl cn co cr cz de dk ec ee eg es fi fr ge gr gt hk hr hu ie igo il in it jp kr lu "
    "mk mt mx my nl no nz pe ph pl pr pt ro rs scotland se sg si th tw ug uk us ve vn za"
).replace(" ", "|")
_CC_VERSION = rf"( 4(\.0)?( international)?| [123]\.[015]( ({_PORTS}|unported|generic|united states|migrated))?)?"
_CC_TERMS = r"(by|attribution)( (nc|non ?commercial))?( (sa|share ?alike|nd|no ?deriv(ative)?s))?"
_VERSION = r"( ?v?\d(\.\d)?)?"
_PUBLIC_DOMAIN_REASONS = (
    r"us|us expired|us no notice|us not renewed|usgov( (military|army|navy|marines|air force|fbi|doj|dhs|nasa))*"
    r"|self|user|author|old( (auto|\d{2,3}))?( expired)?|art|scan|ineligible|shape|textlogo|19\d\d"
)
_OPEN = re.compile(
    "|".join(
        (
            rf"(cc|creative commons( cc)?) ?{_CC_TERMS}{_CC_VERSION}",
            r"attribution( non ?commercial)?( share ?alike| no ?derivatives)? 4\.0 international",
            r"((creative commons )?cc ?0|(creative commons|cc) zero)"
            r"( v?1(\.0)?)?( universal)?( public domain( dedication)?)?",
            r"(creative commons |cc )?(public domain( mark| dedication)?|pdm( owner)?|pddc)( 1\.0)?",
            rf"pd( ({_PUBLIC_DOMAIN_REASONS}))?",
            r"attribution|no restrictions|no known copyright restrictions|copyrighted free use",
            rf"mit( 0)?|unlicense|0bsd|bsd( [234]( clause)?)?|apache{_VERSION}",
            rf"(gnu )?([al]?gpl|gfdl){_VERSION}(\+| only| or later)?",
            rf"(odbl|odc by|odc odbl|pddl|open database|cdla (permissive|sharing)){_VERSION}",
            rf"(ogl( uk| canada)?|open government|fal|lal|free art){_VERSION}",
        )
    )
)
_ADDRESS = re.compile(
    r"(https?:)?(//)?(www\.)?("
    rf"creativecommons\.org/(licenses/by(-nc)?(-sa|-nd)?|publicdomain/(zero|mark))/\d\.\d(/({_PORTS}))?"
    r"(/(deed|legalcode)(\.[\w-]{2,7})*)?"
    r"|opendatacommons\.org/licenses/(odbl|by|pddl)(/1[.-]0)?"
    r")/?"
)
_NAMED_BY_ADDRESS = re.compile(r"https?://(spdx|opensource)\.org/licenses?/(?P<name>[\w.+-]+?)(\.html|/)?")
_FILLER = re.compile(r"^the | (public )?licen[cs]e\b| version\b")
_WITH_SHORT_NAME = re.compile(r"(?P<long>[^()]+) \((?P<short>[^()]+)\)")


def allows_sharing(licence: str | None) -> bool:
    """Say whether the whole text names an open licence. Any further words could take back what it grants."""
    text = " ".join((licence or "").lower().split()).rstrip(".")
    if both := _WITH_SHORT_NAME.fullmatch(text):
        return allows_sharing(both["long"]) and allows_sharing(both["short"])
    if named := _NAMED_BY_ADDRESS.fullmatch(text):
        text = named["name"]
    return bool(_ADDRESS.fullmatch(text) or _OPEN.fullmatch(_FILLER.sub("", re.sub(r"[\s_,:–-]+", " ", text))))


def choose_links(dataset: Dataset, links_only: bool) -> pd.Series:
    """Return which images go out as links: all if asked, and any that is not known to be free to share."""
    images = dataset.images
    is_link = ~images["licence"].map(allows_sharing).astype(bool) | links_only
    if len(stuck := images[is_link & ~images["url"].fillna("").str.match("https?://")]):
        source, licence = stuck.iloc[0][["source", "licence"]]
        count = f"{(stuck['source'] == source).sum():,} images of {source} have no URL to link to"
        if allows_sharing(licence):
            raise GunsetError(f"{count}; leave out --links-only, or give that source 'publish: false'.")
        stated = f"the licence '{licence}' is not known to allow sharing" if licence else "no licence"
        raise GunsetError(
            f"{count}, and {stated}; give that source its 'licence:' or 'publish: false' in datasets.yaml, "
            "or use 'gunset export' for a private copy."
        )
    return is_link


def require_sound_files(dataset: Dataset) -> None:
    images = dataset.images
    found = map_items(checksum_or_none, images["path"].tolist(), "Verifying images")
    for file, expected, actual in zip(images["file"], images["sha256"], found, strict=True):
        if actual != expected:
            state = "is missing from" if actual is None else "is damaged in"
            raise GunsetError(f"{file} {state} the store; run 'gunset verify --repair'.")
