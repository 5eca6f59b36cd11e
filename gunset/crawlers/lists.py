"""Reading lists of image addresses and of videos: an entry a line, or a table with a header."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.crawlers.addresses import web_address
from gunset.crawlers.provenance import SourceImage, licence_name
from gunset.crawlers.video.selection import youtube_id
from gunset.formats.text import Rows, parse_table, read_table, read_text

_IMAGE_COLUMNS = {
    "url": ("url", "urls", "link", "image_url", "picture_url"),
    "page": ("page", "page_url"),
    "licence": ("licence", "license"),
    "author": ("author", "creator", "artist"),
    "group": ("group",),
    "tags": ("tags", "tag"),
}
_VIDEO_COLUMNS = {"url": ("url", "urls", "link", "id", "ids", "video", "video_id", "youtube_id")}
_SEVERAL_CELLS = re.compile(r'("[^"]*"|[^"]*?)[,;\t]+[^,;\t].*')

Entry = TypeVar("Entry")


def read_image_list(path: Path) -> tuple[list[SourceImage], list[Finding]]:
    def source_image(row: Mapping[str, str]) -> SourceImage:
        page, licence, author, group = (row.get(name) or None for name in ("page", "licence", "author", "group"))
        tags = [tag.strip() for tag in row.get("tags", "").split("|") if tag.strip()]
        return SourceImage(_address(row["url"]), page, licence_name(licence), author, group, tags)

    return _read_list(path, _IMAGE_COLUMNS, source_image, "an image's web address")


def read_video_list(path: Path) -> tuple[list[str], list[Finding]]:
    """Return YouTube ids and other sites' addresses."""

    def video(row: Mapping[str, str]) -> str:
        return youtube_id(row["url"]) or youtube_id(url := _address(row["url"])) or url

    return _read_list(path, _VIDEO_COLUMNS, video, "a video's web address or its YouTube id")


def _address(text: str) -> str:
    # Completing `IMG_1.jpg` or `a.jpg` would send a request to a host of that name.
    if "/" not in text:
        raise ValueError(text)
    return web_address(text)


def _read_list(
    path: Path, columns: Mapping[str, Collection[str]], parse: Callable[[Mapping[str, str]], Entry], expected: str
) -> tuple[list[Entry], list[Finding]]:
    entries, findings = [], []
    for number, row in _rows(path, columns):
        try:
            entries.append(parse({"url": ""} | row))
        except ValueError:
            # The line is not quoted, since it may hold a password.
            findings.append(Finding("bad_row", path.name, f"line {number} is not {expected}, without a login"))
    if not entries:
        raise GunsetError(f"{path} lists nothing to fetch; write {expected} on each line, or in a 'url' column.")
    return entries, findings


def _rows(path: Path, columns: Mapping[str, Collection[str]]) -> Rows:
    text = read_text(path)
    numbered = ((number, line.strip()) for number, line in enumerate(text.splitlines(), start=1))
    # A spreadsheet turns an id that starts with a minus into #NAME?, which is a loss and not a comment.
    lines = [(number, line) for number, line in numbered if line and not re.match(r"#(?!NAME\?)", line)]
    if lines and lines[0][1].strip('"').lower() in columns["url"]:
        lines = lines[1:]  # Under a lone heading, a comma is part of the address.
    elif parse_table(text, columns, ["url"]) is not None or (
        path.suffix.lower() in (".csv", ".tsv") and any(_SEVERAL_CELLS.fullmatch(line) for _, line in lines)
    ):
        return read_table(path, columns, required=["url"])
    # A remark may follow an entry. A spreadsheet quotes a lone column, and may pad it with empty ones.
    return [(number, {"url": re.split(r"\s+#|\t", line)[0].rstrip(",;").strip("\"' ")}) for number, line in lines]
