"""The ways in which folders and files are named after splits."""

import re
from collections.abc import Collection
from functools import lru_cache

from gunset.core.errors import GunsetError, suggest

_WORD = r"(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation|ate)?)?)|(?P<test>test(?:ing)?)|fold[_-]?(?P<fold>\d+)"
_FILLER = r"(?:(?:data)?set|data|images?|imgs?|pics|labels?|annotations?|anns?|xmls?|obj|dev|[\d _-])*"
_FOLDER = re.compile(f"{_FILLER}(?:{_WORD}){_FILLER}")
_IN_FILE = re.compile(f"(?<![a-z])(?:{_WORD})(?![a-z])")
_LONGEST_FOLDER = 24


@lru_cache(maxsize=4096)
def split_of_name(name: str) -> str | None:
    """Return the split that a folder such as `Validation` or `train2017` holds; `training_knives` holds none."""
    return _split(_FOLDER.fullmatch(name.strip().lower())) if len(name) <= _LONGEST_FOLDER else None


@lru_cache(maxsize=4096)
def split_of_folder(folder: str) -> str | None:
    return next(filter(None, map(split_of_name, reversed(folder.split("/")))), None)


def split_of_label_file(file: str) -> str | None:
    """Return the split of a file that labels many images, such as `instances_val2017.json`."""
    folder, _, name = file.rpartition("/")
    named = {_split(match) for match in _IN_FILE.finditer(name.lower())}
    return named.pop() if len(named) == 1 else split_of_folder(folder)


def _split(match: re.Match[str] | None) -> str | None:
    if match is None:
        return None
    return f"fold{int(match['fold'])}" if match["fold"] else match.lastgroup


def choose_split(parts: Collection[str | None], asked: str) -> str:
    name = asked if asked in parts else split_of_name(asked)
    if name is None or name not in parts:
        names = [name for name in parts if name]
        raise GunsetError(
            f"This dataset has no {asked} images; {suggest(asked, names) if names else 'leave out --split.'}"
        )
    return name
