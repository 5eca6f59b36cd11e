"""Which names mean one class, and matching a model's or another dataset's classes to ours."""

import re
from collections.abc import Iterable, Mapping, Sequence

from gunset.core.errors import GunsetError


def class_key(name: str) -> str:
    """Return what is left of a class name without its case and separators: `Hand_Gun` is `handgun`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def renaming(names: Iterable[str], rename: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(rename, Mapping):
        raise GunsetError(f"rename is a dict, as in {{'pistol': 'gun'}}, and not {rename!r}.")
    new = {class_key(str(old)): str(name) for old, name in rename.items()}
    return {name: new.get(class_key(name), name) for name in names}


def match_classes(
    theirs: Sequence[str],
    ours: Sequence[str],
    rename: Mapping[str, str] | None,
    subject: str,
    *,
    aliases: Mapping[str, str | None] | None = None,
    option: str = "--rename",
) -> dict[str, str]:
    """Return our name for each of their classes that we have. `subject` starts the error, as in "M detects".

    `rename` is None for a command that has no such `option`. `aliases` gives further names of ours, by `class_key`.
    """
    by_key = {class_key(name): name for name in ours} | {key: name for key, name in (aliases or {}).items() if name}
    names = {
        old: new if new in ours else by_key[class_key(new)]
        for old, new in renaming(theirs, rename or {}).items()
        if class_key(new) in by_key
    }
    if not names:
        remedy = (
            "name them alike with --classes" if rename is None else f"add {option} {theirs[0]}={ours[0]} or the like"
        )
        raise GunsetError(
            f"{subject} {', '.join(theirs[:10])}, and none is a class of this dataset ({', '.join(ours[:10])}); "
            f"classes are matched by name, so {remedy}."
        )
    return names
