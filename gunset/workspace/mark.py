"""`gunset mark`: the user's own verdict on a picture, which outlasts builds."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gunset.core.checksums import file_sha256
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike
from gunset.store.catalogue import Mark
from gunset.workspace.build import curate_if_due
from gunset.workspace.keys import is_current
from gunset.workspace.opening import open_project
from gunset.workspace.standing import load_standing


def mark(
    name: str,
    files: Sequence[PathLike] | PathLike,
    *,
    keep: bool = False,
    reject: bool = False,
    group: str | None = None,
    undo: bool = False,
    workspace: PathLike | None = None,
) -> int:
    """Mark pictures, each given by its file name or the end of it, its URL or a path on disk. Return how many."""
    if keep + reject + undo > 1 or (undo and group) or not (keep or reject or undo or group):
        raise GunsetError("Say one thing of the pictures: --keep, --reject, --group NAME or --undo.")
    with open_project(name, workspace, writing=True) as project:
        images, marks = load_standing(project).images, project.catalogue.marks(name)
        changed = {}
        for file in [files] if isinstance(files, str | os.PathLike) else files:
            old = marks.get(sha256 := _find(images, os.fspath(file), name), Mark())
            verdict = "keep" if keep else "reject" if reject else old.verdict
            changed[sha256] = Mark() if undo else Mark(verdict, group or old.group)
        project.catalogue.set_marks(name, changed)
        if is_current(project, "gather"):
            curate_if_due(project)
        return len(changed)


def _find(images: pd.DataFrame, wanted: str, name: str) -> str:
    file = wanted.replace("\\", "/")
    found = images[(images["file"] == file) | (images["url"] == wanted)]
    if found.empty and Path(wanted).is_file():
        found = images[images["sha256"] == file_sha256(wanted)]
    if found.empty:
        found = images[images["file"].str.endswith(f"/{file}")]
    if found.empty:
        raise GunsetError(f"{wanted} is not a picture of {name}; give its name as the report shows it.")
    if found["sha256"].nunique() > 1:
        raise GunsetError(f"{wanted} could be {' or '.join(found['file'][:3])}; give the whole name.")
    return found["sha256"].iloc[0]
