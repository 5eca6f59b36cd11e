"""`gunset init`: a new workspace."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from gunset.core.class_names import class_key
from gunset.core.errors import GunsetError
from gunset.core.file_names import safe_name
from gunset.core.files import PathLike, require_outside, user_path, write_atomically
from gunset.workspace.project import CONFIG_NAME, STORE_NAME

# A wheel carries the recipes beside this file; in a checkout they are at the root.
_RECIPES = (Path(__file__).with_name(CONFIG_NAME), Path(__file__).parents[3] / CONFIG_NAME)


def init(folder: PathLike, *, data: PathLike | None = None) -> Path:
    """Make a workspace and return its datasets.yaml, which holds the recipes or, with `data`, imports that dataset."""
    if data is None:
        return create_workspace(user_path(folder), next(filter(Path.exists, _RECIPES)).read_text(encoding="utf-8"))
    init_importing(folder, data)
    return user_path(folder) / CONFIG_NAME


def init_importing(folder: PathLike, data: PathLike, names: Sequence[str] | None = None) -> str:
    """Make a workspace that imports `data`, and return its dataset's name."""
    require_outside(folder, data)
    name = safe_name(user_path(data).resolve().stem)
    create_workspace(user_path(folder), {"datasets": {name: importing(data, names)}})
    return name


def importing(data: PathLike, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Return the settings of a dataset that imports `data`, with each of its labels as a class."""
    from gunset.formats.reading import given_names, read

    dataset = read(data, classes=names)
    used = set(dataset.boxes["label"])
    classes: dict[str, str] = {}
    for label in dataset.classes:
        if label in used:
            classes.setdefault(class_key(label), label)
    source = {"import": user_path(data).resolve().as_posix(), **({"names": given_names(names)} if names else {})}
    return {"classes": list(classes.values()) or ["gun"], "sources": [source]}


def create_workspace(folder: Path, config: str | dict[str, Any]) -> Path:
    path = folder / CONFIG_NAME
    if path.exists():
        raise GunsetError(f"{path} already exists; edit it, or name another folder.")
    if not isinstance(config, str):
        config = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
    write_atomically(folder / STORE_NAME / ".gitignore", b"*\n")
    write_atomically(path, config.encode())
    return path
