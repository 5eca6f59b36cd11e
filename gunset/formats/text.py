"""Text, numbers and tables as people save them."""

import codecs
import csv
import io
import logging
import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bs4.dammit import EncodingDetector, UnicodeDammit

from gunset.core.errors import GunsetError
from gunset.core.tables import unescape_cell

MAX_TEXT_BYTES = 2 * 1024**3  # COCO's largest annotation file is under a quarter of this.
ASSUMED_ENCODINGS = ("windows-1252", "latin-1")
PATH_AND_NUMBERS = re.compile(r"\.(jpe?g|png|bmp|webp)\W{1,3}(\w+\W{1,3})?(-?\d[\d.]*\W{1,3}){3}-?\d", re.I)
_HEADER_WITHIN_ROWS = 50
_DELIMITERS = ",;\t|"

# It warns of lost characters in a file that holds only a byte-order mark, as Notepad's empty label files do.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())

Rows = list[tuple[int, dict[str, str]]]


def decode(content: bytes) -> tuple[str, str | None]:
    """Return the text and the encoding that it was read in."""
    if content.isascii():  # Label files come by the thousand, and nearly all are plain.
        return content.decode(), "ascii"
    if content in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # An empty file, which bs4 takes for two letters.
        return "", "utf-16"
    encodings = ["utf-8", EncodingDetector.find_declared_encoding(content) or "utf-8", *ASSUMED_ENCODINGS]
    decoded = UnicodeDammit(content, user_encodings=encodings)
    return decoded.unicode_markup or "", decoded.original_encoding


def storable(text: str) -> str:
    """Return text without the half characters that an escape in JSON or YAML can make, and no file can hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def read_bytes(path: str | Path) -> bytes:
    with open(path, "rb", buffering=0) as stream:
        if stream.seek(0, io.SEEK_END) > MAX_TEXT_BYTES:
            raise GunsetError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 30} GiB; split it into parts.")
        stream.seek(0)
        return stream.readall()


def read_text(path: str | Path) -> str:
    return decode(read_bytes(path))[0]


def parse_number(value: object) -> float:
    """Return a finite number, written with a decimal point or comma, or raise ValueError."""
    if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
        value = "".join(unicodedata.normalize("NFKC", value).split()).replace("'", "").replace("−", "-")
        if "," in value and "." in value:  # The first of the two groups thousands.
            value = value.replace(min(",.", key=value.index), "")
        value = value.replace(",", ".")
    try:
        if math.isfinite(number := float(value)):  # type: ignore[arg-type]
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{value!r:.60} is not a number")


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def parse_table(text: str, columns: Mapping[str, Collection[str]], required: Collection[str]) -> Rows | None:
    """Return (line number, row) for each row under the header, or None if no row has the required columns.

    `columns` maps our name for a column to its spellings, best first; case, spaces and punctuation do not count.
    """
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        try:
            for header in islice(reader, _HEADER_WITHIN_ROWS):
                places = _places(header, columns)
                if all(name in places for name in required):
                    break
            else:
                continue
        except csv.Error:
            continue
        rows = []
        try:
            for cells in reader:
                if any(map(str.strip, cells)) and cells != header:
                    row = {name: unescape_cell(cells[at].strip()) for name, at in places.items() if at < len(cells)}
                    # An unquoted separator shifts every later cell, so keep only what says whose row it was.
                    if any(map(str.strip, cells[len(header) :])):
                        row = {name: row[name] for name in islice(required, 1)}
                    rows.append((reader.line_num, row))
        except csv.Error as error:
            raise GunsetError(f"line {reader.line_num} is not CSV ({error}); look for an unclosed quote") from error
        return rows
    return None


def split_rows(text: str, fewest_cells: int) -> tuple[str, list[list[str]]]:
    """Return the separator that gives most rows of this many cells, and those rows, for a table with no header."""
    found = {}
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
            found[delimiter] = [[cell.strip() for cell in row] for row in rows if len(row) >= fewest_cells and any(row)]
    # A decimal comma can cut a row into as many cells as the true separator does, so a tie goes against the comma.
    return max(reversed(found.items()), key=lambda item: len(item[1]), default=(",", []))


def read_table(path: Path, columns: Mapping[str, Collection[str]], required: Collection[str]) -> Rows:
    """Return the rows of a CSV file as `parse_table` does. A short row lacks its last keys."""
    try:
        rows = parse_table(read_text(path), columns, required)
    except GunsetError as error:
        raise GunsetError(f"{path}: {error}.") from error
    if rows is None:
        raise GunsetError(f"{path} has no header row with the columns {', '.join(required)}; add what it lacks.")
    return rows


def _places(header: list[str], columns: Mapping[str, Collection[str]]) -> dict[str, int]:
    keys = [_key(cell) for cell in header]
    found = {name: [keys.index(key) for key in map(_key, names) if key in keys] for name, names in columns.items()}
    return {name: places[0] for name, places in found.items() if places}


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()
