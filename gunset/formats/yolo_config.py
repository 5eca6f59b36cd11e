"""What stands around YOLO labels: data.yaml, obj.data and lists of class names."""

import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from gunset.core.errors import GunsetError
from gunset.formats.records import MALFORMED, class_name, lower_keys, visible
from gunset.formats.split_names import split_of_name
from gunset.formats.text import PATH_AND_NUMBERS, read_text
from gunset.formats.tree import Tree

_NAME_LIST = re.compile(
    r"(.*/)?(_?(\w+[_-]classes|classes|class[_-]?(names|list)?|names|labels|obj\.names)\.txt|[^/]*\.(names|labels))",
    re.I,
)
_PATH_LINE = re.compile(r"^ *(path|train|val\w*|test) *:.*$", re.M | re.I)
_HAS_NAMES = re.compile(r"^[^\S\n]*[\"']?names[\"']?\s*:", re.M | re.I)


@dataclass
class Config:
    """`splits` holds the folders and list files of each split, as written."""

    file: str
    names: dict[int, str] = field(default_factory=dict)
    splits: dict[str, list[str]] = field(default_factory=dict)
    has_keypoints: bool = False


def is_name_list(file: str) -> bool:
    return _NAME_LIST.fullmatch(file) is not None


def read_configs(tree: Tree) -> list[Config]:
    configs = [_read_yaml(file, tree.text(file)) for file in tree.files(".yaml", ".yml")]
    for file in tree.files(".data"):
        lines = (line.partition("=") for line in tree.text(file).splitlines())
        configs.append(Config(file, splits=_splits({key.strip(): value.strip() for key, _, value in lines})))
    for file in tree.files(".txt", ".names", ".labels"):
        if is_name_list(file) and not tree.index.beside(file) and not PATH_AND_NUMBERS.search(text := tree.text(file)):
            configs.append(Config(file, _read_name_list(text)))
    # One split's folder is often opened alone, with its config a level above it.
    if split_of_name(tree.root.name) and not any(config.splits for config in configs):
        has_names = any(config.names for config in configs)
        for above in sorted(tree.root.parent.glob("*.y*ml"), key=lambda path: path.name != "data.yaml")[:20]:
            with suppress(GunsetError) if has_names or above.name != "data.yaml" else nullcontext():
                if above.is_file() and (config := _read_yaml(above.name, read_text(above))).names:
                    return [*configs, Config(above.name, {} if has_names else config.names, {}, config.has_keypoints)]
    return configs


def config_for(folder: str, configs: list[Config]) -> Config:
    """Return the config whose names hold for the label files of a folder."""
    named = [config for config in configs if config.names]
    above = [config for config in named if f"{folder}/".startswith(config.file[: config.file.rfind("/") + 1])]
    candidates = sorted(above or named, key=lambda config: (-len(config.names), not config.file.endswith("data.yaml")))
    if not candidates:
        return Config("")
    best = candidates[0]
    for other in candidates[1:]:
        if any(name.casefold() != best.names.get(index, name).casefold() for index, name in other.names.items()):
            raise GunsetError(
                f"{best.file} and {other.file} give the class ids different names; "
                "remove the wrong one, or give the names with --classes."
            )
    return best


def _read_name_list(text: str) -> dict[int, str]:
    lines = text.strip().splitlines()
    if len(lines) == 1 and not re.match(r"\s*0\W", text):
        lines = re.split(r"[,;\t]", lines[0].strip("[]"))
    lines = [name for line in lines if (name := visible(line.strip().strip(",;\"'")))]
    numbered = [re.fullmatch(r"(\d{1,9})\s*[:,;\s]\s*(\D.*)", line) for line in lines]
    ids = {int(match[1]): class_name(match[2]) for match in numbered if match}
    # "12 gauge" is a name; numbers are ids only when they count up from 0.
    return ids if sorted(ids) == list(range(len(lines))) else dict(enumerate(map(class_name, lines)))


def _read_yaml(file: str, text: str) -> Config:
    if not _HAS_NAMES.search(text) and not file.lower().endswith("data.yaml"):
        return Config(file)
    # YAML forbids tabs and takes a quoted Windows path for escapes; people type both.
    text = _PATH_LINE.sub(lambda line: line[0].replace("\\", "/"), text.replace("\xa0", " ").expandtabs(2))
    try:
        # The base loader builds only text, lists and mappings: no tag runs, and a class called `no` stays a name.
        document = lower_keys(yaml.load(text, Loader=yaml.BaseLoader) or {})
        names = document.get("names") or []
        if isinstance(names, str):
            names = [] if is_name_list(names) else names.split(",")
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        names = {int(index): class_name(name) for index, name in numbered}
    except (yaml.YAMLError, RecursionError, *MALFORMED) as error:
        mark = getattr(error, "problem_mark", None)
        where, cause = (
            (f"{file}:{mark.line + 1}", getattr(error, "problem", "")) if mark else (file, "no list of names")
        )
        raise GunsetError(f"{where} cannot be read ({cause}); correct it, or give the names with --classes.") from error
    return Config(file, dict(sorted(names.items())), _splits(document), "kpt_shape" in document)


def _splits(document: dict[str, Any]) -> dict[str, list[str]]:
    splits = {}
    for key, value in document.items():
        if split := split_of_name(key):
            values = value if isinstance(value, list) else [value]
            splits[split] = [path.replace("\\", "/").rstrip("/") for path in values if path and isinstance(path, str)]
    return splits
