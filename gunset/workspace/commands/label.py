"""`gunset label`: taking in labels that were drawn elsewhere for a dataset's images, and taking them back."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gunset.core.class_names import class_key
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike, user_path
from gunset.core.findings import Finding
from gunset.formats.reading import given_names, read
from gunset.store.decisions import append_sets, decide, load_sets, withdraw
from gunset.workspace.commands.build import bring_up_to_date
from gunset.workspace.current import load_curated
from gunset.workspace.labels.changes import CHANGES, Reading
from gunset.workspace.labels.pairs import keep_unnamed_labels, note_unnamed_classes, pair_labels
from gunset.workspace.labels.source_sets import class_map
from gunset.workspace.project import Project, open_project

_LISTING_FORMATS = ("coco", "cvat", "via", "mot")


class Labelled(NamedTuple):
    """Of the `pictures` that the files label, some are `changed`, and some of those are still `waiting` for a class.

    `changes` counts boxes that were added, moved, removed or confirmed, and images that are new negatives or completed.
    """

    pictures: int
    findings: list[Finding]
    changed: int
    waiting: int
    changes: dict[str, int]


def label(
    name: str,
    path: PathLike | None = None,
    *,
    author: str | None = None,
    model_labelled: bool = False,
    classes: Sequence[str] | None = None,
    empty: str | None = None,
    reason: str | None = None,
    dry_run: bool = False,
    undo: bool = False,
    workspace: PathLike | None = None,
) -> Labelled:
    """Add the labels at `path` to the dataset's images, for the classes that they name.

    With `undo`, take back the latest labels that came from `path` or, without one, from anywhere.
    """
    if (empty := empty and empty.lower()) not in (None, "negative", "unlabelled"):
        raise GunsetError(f"--empty takes negative or unlabelled, not '{empty}'.")
    if path is None and not undo:
        raise GunsetError("Name the folder or file that holds the labels, or pass --undo.")
    place = None if path is None else user_path(path).resolve()
    with open_project(name, workspace, writing=True) as project:
        if undo or place is None:
            return _undo(project, place, author, reason, dry_run)
        bring_up_to_date(project)
        ours, theirs = load_curated(project), read(place, classes=classes)
        # Files that name no class and hold no box can only mean that there is nothing to see.
        labels, mapping = [*theirs.classes, *(given_names(classes) or ())] or ours.classes, class_map(project)
        declared = {label: found for label in labels if (found := mapping.get(class_key(label)))}
        pairs, findings = pair_labels(project, ours, theirs, str(place), author, merge=not model_labelled)
        if not pairs:
            misfits = (f" {f.file} {f.message}." for f in findings if f.kind in ("unknown_picture", "size_mismatch"))
            raise GunsetError(f"{path} has labels for no image of {name}.{next(misfits, '')}")
        if empty != "negative" and not model_labelled:
            findings += keep_unnamed_labels(project, pairs, declared)
        findings += note_unnamed_classes(pairs, declared)
        reading = Reading(ours.classes, declared, model_labelled, theirs.format in _LISTING_FORMATS, empty)
        sets = reading.new_sets(pairs)
        if sets and not dry_run:
            with project.catalogue.transaction():
                decision = decide(project.catalogue, name, "label", subject=str(place), author=author, reason=reason)
                append_sets(project.catalogue, name, decision, "model" if model_labelled else "person", author, sets)
            bring_up_to_date(project)
        findings += [Finding("not_taken", "", note) for note in reading.notes()]
        changes = {key: int(reading.changes[key]) for key in CHANGES}
        return Labelled(len(pairs), findings, len(sets), reading.waiting.total(), changes)


def _undo(project: Project, place: Path | None, author: str | None, reason: str | None, dry_run: bool) -> Labelled:
    catalogue, name = project.catalogue, project.name
    current = load_sets(catalogue, name)
    added = [each for each in current if each.command in ("label", "annotate accept")]
    if not (sets := [each for each in added if place is None or each.subject == str(place)]):
        remedy = "; leave out the path to undo the latest labels" if added else ""
        raise GunsetError(f"{name} has no labels {f'from {place} ' if place else ''}to take back{remedy}.")
    sets = [each for each in sets if each.decision == sets[-1].decision]
    if not dry_run:
        with catalogue.transaction():
            decision = decide(catalogue, name, "label --undo", subject=sets[0].subject, author=author, reason=reason)
            withdraw(catalogue, decision, sets)
        bring_up_to_date(project)
    undone = {each.identity: each for each in sets}
    later = {each.identity for each in current if each.identity in undone and each.id > undone[each.identity].id}
    notes = [f"They came from {sets[0].subject}"] * bool(sets[0].subject)
    notes += [f"Images with later labels, which stand and may repeat these: {len(later):,}"] * bool(later)
    findings = [Finding("undone", "", note) for note in notes]
    return Labelled(len(sets), findings, len(sets) - len(later), 0, dict.fromkeys(CHANGES, 0))
