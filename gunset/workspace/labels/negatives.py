"""Which unlabelled images a source's `negative` setting vouches for."""

import re
from collections import Counter
from collections.abc import Mapping

import pandas as pd

from gunset.core.class_names import class_key
from gunset.core.findings import Finding
from gunset.workspace.project import NamedSource, Project

# Sought anywhere in a folder's name, once its case and separators are gone.
_WEAPON_STEMS = re.compile(
    "gun|weapon|firearm|sidearm|pistol|revolver|rifle|carbine|musket|derringer|sniper|bazooka|grenade|launcher|"
    "knife|knives|dagger|machete|sword|katana|bayonet|blade|crossbow|taser|airsoft|explosive|ammunition|shooter|"
    "kalashnikov|glock|beretta|sigsauer|winchester|remington|deserteagle|luger|mauser|walther|mossberg|wesson|"
    "waffe|gewehr|messer|fusil|escopeta|cuchillo|couteau|coltello|fucile|пистолет|оружи|винтовк|автомат|枪|銃|刀"
)
# These are parts of many other words, and so count only on their own.
_WEAPON_WORDS = re.compile(
    r"(?<![a-z0-9])(arms|armed|armas?|armes?|ammo|smg|lmg|rpg|uzi|colt|ruger|magnum|axe|bomb|akm?|ak ?(47|74)|ar ?15|"
    r"m ?(4|16|1911|249)|mp ?5)s?(?![a-z])"
)


def find_negatives(
    source: NamedSource, files: pd.Series, unlabelled: pd.Series, mapping: Mapping[str, str | None]
) -> tuple[pd.Series, list[Finding]]:
    """Return which of the `unlabelled` images are negatives, and a finding for each that its folder holds back.

    `true` covers no folder that is named for a class or for any weapon. A list covers the folders that it names.
    """
    setting = source.settings.negative
    if not setting:
        return pd.Series(False, files.index), []
    folders = files.map(lambda file: file.rpartition("/")[0])
    named = None if setting is True else {_path_key(name) for name in setting}
    words = [word for word, name in mapping.items() if name and not word.isdecimal()]
    doubts = {folder: _doubt(folder, named, words) for folder in set(folders[unlabelled])}
    held = folders.map(doubts).where(unlabelled)
    findings = [
        Finding("not_negative", file, why) for file, why in zip(files, held, strict=True) if pd.notna(why) and why
    ]
    paths = {_path_key(folder) for folder in set(folders)}
    findings += [
        Finding("not_negative", "", f"{source.name} has no folder {name}, which 'negative' lists")
        for name in (() if setting is True else setting)
        if not any(_path_key(name) in path for path in paths)
    ]
    return unlabelled & held.isna(), findings


def _doubt(folder: str, named: set[str] | None, class_words: list[str]) -> str | None:
    """Return why a folder is not vouched for, which is empty if the user's list just leaves it out."""
    if named is not None:
        if not (below := [_path_key(folder).rpartition(name)[2] for name in named if name in _path_key(folder)]):
            return ""
        depth = min(below, key=len).count("/")  # Naming a folder says nothing of a weapon's folder within it.
        folder = "/".join(folder.split("/")[-depth:]) if depth else ""
    for part in folder.split("/"):
        spaced = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", part).lower()
        key = class_key(part)
        if _WEAPON_STEMS.search(key) or _WEAPON_WORDS.search(spaced) or any(word in key for word in class_words):
            return f"its folder {part} is named for a class or a weapon; if it shows none, list it under 'negative'"
    return None


def _path_key(folder: str) -> str:
    return "/" + "".join(f"{class_key(part)}/" for part in re.split(r"[/\\]", folder) if part)


def vouched_classes(project: Project, source: NamedSource, mapping: Mapping[str, str | None]) -> list[str]:
    """Return today's names of the classes that the dataset had when the source was first built with `negative`."""
    curated = project.result("curate")
    recorded = curated.get("vouched_classes", {source.key: curated.get("classes")})  # Format 1 recorded none.
    then = recorded.get(source.key) or project.config.classes
    return sorted({name for label in then if (name := mapping.get(class_key(label)))})


def count_by_folder(files: pd.Series) -> dict[str, int]:
    return dict(sorted(Counter(file.rpartition("/")[0] for file in files.tolist()).items()))
