"""Recording edits to single boxes. An edit claims no look for a class, so it never makes an image complete."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError, suggest
from gunset.core.labels import Box
from gunset.store import decisions
from gunset.store.decisions import EDIT, AddedSet
from gunset.workspace.project import Project

EDITING, SORTING, CHOOSING = "edit", "sort", "choose"
SORTER = "model dinov2-small"  # The author of a box whose class was proposed, and not confirmed.
_LEAST_SIDE_PX = 1

Placed = tuple[str, float, float, float, float]  # A box's class and corners.


class Change(NamedTuple):
    """Without `old` a box is drawn, and without `new` one is deleted."""

    file: str
    old: Placed | None
    new: Placed | None


def record_edits(
    project: Project, dataset: Dataset, changes: Sequence[Change], command: str, by_model: bool = False
) -> tuple[int | None, set[str]]:
    """Make the changes to images of `dataset`. Return the decision, if any, and the checksums that it changed."""
    author, of_file = SORTER if by_model else decisions.login_name(), defaultdict(list)
    for change in changes:
        of_file[change.file].append(change)
    # An edit holds for every file of its image. The used file's comes last, and so stands.
    images = dataset.images[["file", "sha256", "width", "height", "status"]].itertuples()
    rows = sorted(zip(images, dataset.box_lists(), strict=True), key=lambda row: row[0].status != "rejected")
    sets = []
    for image, before in rows:
        after = list(before)
        for change in of_file[image.file]:
            after = _changed(after, change, (image.width, image.height), dataset.classes, author)
        if {*after} != {*before}:
            sets.append(AddedSet(image.sha256, EDIT, after, (), (), before))
    if not sets:
        return None, set()
    with project.catalogue.transaction():
        decision = decisions.decide(project.catalogue, project.name, command, subject=_in_words(changes, by_model))
        origin = "model" if by_model else "person"
        decisions.append_sets(project.catalogue, project.name, decision, origin, author, sets)
    return decision, {each.sha256 for each in sets}


def record_choice(project: Project, pair: Dataset, file: str) -> tuple[int, set[str]]:
    """Let one of two copies stand with its boxes, and reject the other unless they are one image."""
    catalogue, name, boxes = project.catalogue, project.name, pair.box_lists()
    at = pair.images["file"].tolist().index(file)
    ours, theirs = pair.images.iloc[at], pair.images.iloc[1 - at]
    is_one_image = ours["identity"] == theirs["identity"]
    marks: list[tuple[str, str, str | None]] = [] if is_one_image else [(theirs["sha256"], "verdict", "reject")]
    marks += [(ours["sha256"], "verdict", None)] * (ours["reason"] == "marked")
    # The edit carries the choice, even where it changes no box.
    sets = [AddedSet(theirs["sha256"], EDIT, [], (), (), boxes[1 - at])] * is_one_image
    sets.append(AddedSet(ours["sha256"], EDIT, boxes[at], (), (), [] if is_one_image else boxes[at]))
    with catalogue.transaction():
        decision = decisions.decide(catalogue, name, CHOOSING, subject="choose a copy", reason=f"{file} was chosen")
        decisions.append_marks(catalogue, decision, marks)
        decisions.append_sets(catalogue, name, decision, "person", decisions.login_name(), sets)
    return decision, {ours["sha256"], theirs["sha256"]}


def _changed(
    boxes: list[Box], change: Change, size: tuple[int, int], classes: list[str], author: str | None
) -> list[Box]:
    old = next((box for box in boxes if box[:5] == change.old), None)
    if change.old and old is None:
        raise GunsetError(f"That box of {change.file} has been changed elsewhere; look at the image again.")
    others = [box for box in boxes if box is not old]
    if change.new is None:
        return others
    label, *corners = change.new
    if label not in classes:
        raise GunsetError(f"'{label}' is not one of the classes; {suggest(label, classes)}")
    x1, y1, x2, y2 = (min(max(value, 0), side) for value, side in zip(corners, size * 2, strict=True))
    is_moved = old is None or old.corners != tuple(corners)
    if not math.isfinite(sum(corners)) or (is_moved and min(x2 - x1, y2 - y1) < _LEAST_SIDE_PX):
        raise GunsetError("A box must be at least a pixel wide and high, inside its image.")
    new = (old or Box(*change.new)).placed(float(x1), float(y1), float(x2), float(y2))
    return [*others, new._replace(label=label, uncertain=False, score=None, author=author)]


def _in_words(changes: Sequence[Change], by_model: bool) -> str:
    def verb(old: Placed | None, new: Placed | None) -> str:
        if old is None or new is None:
            return "delete" if old else "draw"
        return "move" if old[1:] != new[1:] else "accept the proposed class of" if by_model else "set the class of"

    verbs = " or ".join(sorted({verb(old, new) for _, old, new in changes}))
    labels = ", ".join(sorted({box[0] for _, old, new in changes if (box := new or old)}))
    return f"{verbs} {f'{len(changes):,} boxes' if changes[1:] else f'a box in {changes[0].file}'} ({labels})"
