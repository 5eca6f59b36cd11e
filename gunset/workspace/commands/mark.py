"""`gunset mark`: marking images that are named, or that a filter matches."""

import os
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from gunset.core.content import file_checksums
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError, suggest
from gunset.core.files import PathLike, user_path
from gunset.core.filters import FilterIndex, parse_filter
from gunset.store.identities import files_of_same_images, load_frames
from gunset.store.tombstones import HELD
from gunset.workspace.commands.build import bring_up_to_date
from gunset.workspace.current import load_curated, load_with_findings
from gunset.workspace.labels.marks import (
    FOR_ANNOTATORS,
    Marking,
    on_both_sides,
    one_file_each,
    record_marks,
    without_lookalikes,
)
from gunset.workspace.privacy import LISTED
from gunset.workspace.project import Project, open_project


class Marked(int):
    """How many images got a new mark or lost one. `notes` say what became of them, and of the others."""

    notes: list[str]


def mark(
    name: str,
    files: Sequence[PathLike] | PathLike = (),
    *,
    where: str | None = None,
    keep: bool = False,
    reject: bool = False,
    tag: Sequence[str] = (),
    untag: Sequence[str] = (),
    group: str | None = None,
    complete: bool = False,
    undo: bool = False,
    reason: str | None = None,
    workspace: PathLike | None = None,
) -> Marked:
    """Mark images, each given by its file name or the end of it, its URL or a path on disk, or by the filter `where`.

    `keep` overrules what dropped them. `complete` vouches that they have every box of today's classes.
    """
    marking = Marking(keep, reject, group, complete, undo, tag or (), untag or ()).checked()
    wanted = [files] if isinstance(files, str | os.PathLike) else list(files)
    if where is not None and not where.strip():  # As when a script's variable is not set.
        raise GunsetError("The filter is empty; write 'file:*' to mark every image.")
    with open_project(name, workspace, writing=True) as project:
        bring_up_to_date(project)
        dataset = load_curated(project) if where is None else load_with_findings(project)
        is_chosen = dataset.images.index.isin([_find(project, dataset.images, os.fspath(file)) for file in wanted])
        if where is not None:
            _require_known_sources(project, where)
            is_chosen = FilterIndex(dataset).matching(where) & (is_chosen | (not wanted))
        chosen = dataset.select(is_chosen)
        chosen, spared = (chosen, []) if wanted else without_lookalikes(project, chosen, marking)
        _, changed = record_marks(project, dataset, chosen, marking, reason)
        bring_up_to_date(project)
        marked = Marked(len(changed))
        marked.notes = describe_marks(project, dataset, chosen, load_curated(project), changed, marking) + spared
        marked.notes += ["No image matches the filter, so nothing changed."] * (bool(where) and not len(chosen))
        return marked


def describe_marks(
    project: Project, before: Dataset, chosen: Dataset, now: Dataset, changed: set[str], marking: Marking
) -> list[str]:
    """Say what became of the images that were marked, where that is not what the user may expect."""
    keep, complete, undo = marking.keep, marking.complete, marking.undo
    rows = one_file_each(now).images[["identity", "status", "complete", "reason"]].to_numpy().tolist()
    after = {identity: rest for identity, *rest in rows}
    notes, listed = Counter[str](), project.result(LISTED)
    disputed = set(chosen.images["identity"][on_both_sides(chosen)]) if complete else set()
    overruled = [set(each.images["file"][each.images["reason"] == "overruled_copy"]) for each in (now, before)]
    for image in one_file_each(chosen).images.itertuples():
        status, is_complete, reason = after[image.identity]
        if image.identity in disputed:
            notes["stayed in doubt, since a copy was marked too; mark only the one whose labels are right"] += 1
            continue
        if FOR_ANNOTATORS in marking.tag and status == "rejected":
            notes["will not go to annotators while dropped"] += 1
        if image.sha256 not in changed:
            why = "already had complete labels" if complete else "already had that mark"
            why = "had no mark" if undo else "had no such tag of yours" if marking.untag else why
            notes[f"{why}, so nothing changed"] += 1
        elif keep and image.status != "rejected" and not complete and image.identity not in listed:
            notes["had not been dropped, so nothing changed for now"] += 1
        elif complete and status == "negative":
            notes["had no box, and became negative"] += 1
        if (keep or complete) and status == image.status == "rejected":
            notes[f"stayed dropped as {reason}" + ("; pass --keep as well" if reason == HELD else "")] += 1
        elif keep and (status in ("unlabelled", "uncertain") or not is_complete):
            notes["will go on waiting for labels; --complete vouches for the boxes so far"] += 1
    if count := len(overruled[0] - overruled[1]):
        notes["with other labels became overruled, and dropped, as a copy"] = count
    return [f"{count:,} image{'s' * (count > 1)} {what}." for what, count in notes.items()]


def _require_known_sources(project: Project, where: str) -> None:
    """After a slip in `-source:cctv`, every image would be marked."""
    names = [source.name for source in project.sources]
    for value in (value for term in parse_filter(where) if term.key == "source" for value in term.values):
        if "*" not in value and value.casefold() not in map(str.casefold, names):
            raise GunsetError(f"{project.name} has no source '{value}'; {suggest(value, names)}")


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
