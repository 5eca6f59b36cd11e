"""`gunset mark`: the user's own word on an image, which outlasts builds."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import pandas as pd

from gunset.core.content import file_checksums
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike, user_path
from gunset.store import decisions
from gunset.store.decisions import AddedSet, Mark
from gunset.store.identities import files_of_same_images, load_frames
from gunset.store.tombstones import HELD
from gunset.workspace.commands.build import bring_up_to_date
from gunset.workspace.current import load_curated
from gunset.workspace.labels.changes import current_labels
from gunset.workspace.privacy import LISTED
from gunset.workspace.project import Project, open_project

_VOUCHING = "mark --complete"


class Marked(int):
    """How many images got a new mark or lost one. `notes` say what became of them, and of the others."""

    notes: list[str]


def mark(
    name: str,
    files: Sequence[PathLike] | PathLike,
    *,
    keep: bool = False,
    reject: bool = False,
    group: str | None = None,
    complete: bool = False,
    undo: bool = False,
    reason: str | None = None,
    workspace: PathLike | None = None,
) -> Marked:
    """Mark images, each given by its file name or the end of it, its URL or a path on disk.

    `keep` overrules what dropped them. `complete` vouches that they have every box of today's classes.
    """
    if not (keep or reject or group or complete or undo):
        raise GunsetError("Pass one of --keep, --reject, --group NAME, --complete or --undo.")
    if (reject and (keep or complete)) or (undo and (keep or reject or group or complete)):
        raise GunsetError("--undo goes with no other mark, and --reject only with --group; pass one at a time.")
    with open_project(name, workspace, writing=True) as project:
        bring_up_to_date(project)
        catalogue, dataset = project.catalogue, load_curated(project)
        wanted = [files] if isinstance(files, str | os.PathLike) else files
        rows = [_find(project, dataset.images, os.fspath(file)) for file in wanted]
        chosen = dataset.select(dataset.images.index.isin(dataset.images["identity"][rows].drop_duplicates().index))

        marks, listed, changes = decisions.load_marks(catalogue, name), project.result(LISTED), []
        for image in chosen.images.itertuples():
            old = marks.get(image.identity, Mark())
            verdict = None if undo else "keep" if keep else "reject" if reject else old.verdict
            # What dropped an image after it was kept takes a new word.
            is_dropped = image.status == "rejected" and image.reason not in ("copy", "unreadable")
            is_overruled = keep and (is_dropped or old.decision <= listed.get(image.identity, -1))
            changes += [(image.sha256, "verdict", verdict)] * (verdict != old.verdict or is_overruled)
            changes += [(image.sha256, "group", group)] * (bool(undo or group) and group != old.group)
        vouched = _vouch(dataset, chosen) if complete else []
        checksums = dict(zip(chosen.images["identity"], chosen.images["sha256"], strict=True))
        unvouched = [
            each
            for each in (decisions.load_sets(catalogue, name) if undo else ())
            if each.command == _VOUCHING and each.identity in checksums
        ]
        changed = {sha256 for sha256, _, _ in changes} | {each.sha256 for each in vouched}
        changed |= {checksums[each.identity] for each in unvouched}
        if changed:
            with catalogue.transaction():
                decision = decisions.decide(catalogue, name, _VOUCHING if complete else "mark", reason=reason)
                decisions.append_marks(catalogue, decision, changes)
                decisions.append_sets(catalogue, name, decision, "person", decisions.login_name(), vouched)
                decisions.withdraw(catalogue, decision, unvouched)
            bring_up_to_date(project)
        marked = Marked(len(changed))
        marked.notes = _describe(project, chosen, changed, keep, complete, undo)
        return marked


def _vouch(dataset: Dataset, chosen: Dataset) -> list[AddedSet]:
    """Return a set for the classes of each image that no person or source has settled."""
    alike = dataset.select(dataset.images["identity"].isin(chosen.images["identity"]))
    sets, author = [], decisions.login_name()
    for now in compress(current_labels(alike), alike.images["file"].isin(chosen.images["file"])):
        settled = [] if now.in_doubt else [name for name in now.covered if name not in now.modelled]
        if classes := [name for name in dataset.classes if name not in settled]:
            boxes = [box._replace(uncertain=False, author=author) for box in now.boxes if box.label in classes]
            sets.append(now.new_set(boxes, classes, settled))
    return sets


def _describe(
    project: Project, before: Dataset, changed: set[str], keep: bool, complete: bool, undo: bool
) -> list[str]:
    # Of several files that are one image, the one that is used speaks for it.
    sql = """SELECT identity, status, complete, reason FROM memberships JOIN identities USING (sha256)
        WHERE dataset = ? ORDER BY status != 'rejected'"""
    after = {identity: rest for identity, *rest in project.catalogue.query(sql, project.name)}
    notes, listed = Counter[str](), project.result(LISTED)
    for image in before.images.itertuples():
        status, is_complete, reason = after[image.identity]
        if image.sha256 not in changed:
            why = "had no mark" if undo else "already had complete labels" if complete else "already had that mark"
            notes[f"{why}, so nothing changed"] += 1
        elif keep and image.status != "rejected" and not complete and image.identity not in listed:
            notes["had not been dropped, so nothing changed for now"] += 1
        elif complete and status == "negative":
            notes["had no box, and became negative"] += 1
        if (keep or complete) and status == "rejected":
            notes[f"stayed dropped as {reason}" + ("; pass --keep as well" if reason == HELD else "")] += 1
        elif keep and (status in ("unlabelled", "uncertain") or not is_complete):
            notes["will go on waiting for labels; --complete vouches for the boxes so far"] += 1
    return [f"{count:,} image{'s' * (count > 1)} {what}." for what, count in notes.items()]


def _find(project: Project, images: pd.DataFrame, wanted: str) -> int:
    file = wanted.replace("\\", "/")
    found = images[(images["file"] == file) | (images["url"] == wanted)]
    if found.empty and os.path.isfile(path := user_path(wanted)) and (sums := file_checksums(str(path))):
        frames = load_frames(project.catalogue, files_of_same_images(project.catalogue, sums[:1], sums[1:]))
        found = images[images["identity"].isin({frame.identity for frame in frames.values()})]
    if found.empty:
        found = images[images["file"].str.endswith(f"/{file}")]
    if found.empty:
        raise GunsetError(f"{wanted} is not an image of {project.name}; give its name as the report shows it.")
    if found["identity"].nunique() > 1:
        raise GunsetError(f"{wanted} could be {' or '.join(found['file'][:3])}; give the whole name.")
    return int((found["status"] == "rejected").idxmin())
