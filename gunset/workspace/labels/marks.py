"""Recording marks: the user's own word on an image, which outlasts builds."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.store import decisions
from gunset.store.decisions import TAG, AddedSet, Mark
from gunset.store.identities import files_of_identities
from gunset.store.tombstones import HELD
from gunset.workspace.labels.changes import current_labels
from gunset.workspace.labels.edits import SORTER
from gunset.workspace.privacy import LISTED
from gunset.workspace.project import Project

MARKING, VOUCHING = "mark", "mark --complete"
FOR_ANNOTATORS = "for-annotators"  # The tag of images that the next batch takes first.
_TAG = re.compile(r'[^|"*,\x00-\x1f]{1,100}')


class Marking(NamedTuple):
    """What to say of some images, as `gunset mark` takes it."""

    keep: bool = False
    reject: bool = False
    group: str | None = None
    complete: bool = False
    undo: bool = False
    tag: Sequence[str] = ()
    untag: Sequence[str] = ()

    def checked(self) -> "Marking":
        if not any(self):
            raise GunsetError("Pass one of --keep, --reject, --tag T, --untag T, --group NAME, --complete or --undo.")
        if (self.reject and (self.keep or self.complete)) or (self.undo and any(self._replace(undo=False))):
            raise GunsetError("--undo goes with no other mark, nor --reject with --keep or --complete; pass one.")
        return self._replace(tag=_tags_in(self.tag), untag=_tags_in(self.untag))


def _tags_in(given: Sequence[str]) -> list[str]:
    tags = [tag.strip() for text in ([given] if isinstance(given, str) and given else given) for tag in text.split(",")]
    if odd := [tag for tag in tags if not _TAG.fullmatch(tag)]:
        raise GunsetError(f"""'{odd[0][:100]}' cannot be a tag; use 1 to 100 characters, and none of | " or *.""")
    return tags


def record_marks(
    project: Project, dataset: Dataset, chosen: Dataset, marking: Marking, reason: str | None
) -> tuple[int | None, set[str]]:
    """Mark the `chosen` of a dataset. Return the decision, if any, and the checksums that it changed."""
    catalogue, name = project.catalogue, project.name
    vouched = _vouch(dataset, one_file_each(chosen.select(~on_both_sides(chosen)))) if marking.complete else []
    chosen = one_file_each(chosen)
    checksums = dict(zip(chosen.images["identity"].tolist(), chosen.images["sha256"].tolist(), strict=True))
    stored_files = files_of_identities(catalogue, checksums)
    marks, listed = decisions.load_marks(catalogue, name, stored_files), project.result(LISTED)
    changes: list[tuple[str, str, str | None]] = []
    for image in chosen.images[["identity", "sha256", "status", "reason"]].itertuples():
        old = marks.get(image.identity, Mark())
        verdict = None if marking.undo else "keep" if marking.keep else "reject" if marking.reject else old.verdict
        # What dropped an image after it was kept takes a new word.
        is_dropped = image.status == "rejected" and image.reason not in ("copy", "unreadable")
        is_overruled = marking.keep and (is_dropped or old.decision <= listed.get(image.identity, -1))
        has_new_reason = marking.reject and reason not in (None, old.reason)
        changes += [(image.sha256, "verdict", verdict)] * (verdict != old.verdict or is_overruled or has_new_reason)
        if (marking.undo or marking.group) and marking.group != old.group:
            changes.append((image.sha256, "group", marking.group))
        changes += [(image.sha256, TAG + key, tag) for key, tag in _tag_changes(old, marking).items()]
    stored = decisions.load_sets(catalogue, name, stored_files) if marking.undo else ()
    unvouched = [each for each in stored if each.command == VOUCHING]
    changed = {sha256 for sha256, _, _ in changes} | {each.sha256 for each in vouched}
    changed |= {checksums[each.identity] for each in unvouched}
    if not changed:
        return None, changed
    with catalogue.transaction():
        command = VOUCHING if marking.complete else MARKING
        decision = decisions.decide(catalogue, name, command, subject=_in_words(marking, chosen), reason=reason)
        decisions.append_marks(catalogue, decision, changes)
        decisions.append_sets(catalogue, name, decision, "person", decisions.login_name(), vouched)
        decisions.withdraw(catalogue, decision, unvouched)
    return decision, changed


def _tag_changes(old: Mark, marking: Marking) -> dict[str, str | None]:
    """Return each tag to add, or None to take it off, by its lower-case form: a filter tells no cases apart."""
    had = {tag.casefold() for tag in old.tags}
    added = {tag.casefold(): tag for tag in marking.tag if tag.casefold() not in had}
    return added | dict.fromkeys(had if marking.undo else had & {tag.casefold() for tag in marking.untag})


def _in_words(marking: Marking, chosen: Dataset) -> str:
    words = {"keep": "keep", "reject": "reject", "complete": "vouch for the labels", "undo": "take all marks back"}
    said = [text for field, text in words.items() if getattr(marking, field)]
    said += [f"{field} {tag}" for field in ("tag", "untag") for tag in getattr(marking, field)]
    said += [f"group as {marking.group}"] * bool(marking.group)
    return ", ".join(said) + (f" ({chosen.images['file'][0]})" if len(chosen) == 1 else "")


def _vouch(dataset: Dataset, chosen: Dataset) -> list[AddedSet]:
    """Return a set for the classes of each image that no person or source has settled."""
    alike = dataset.select(dataset.images["identity"].isin(chosen.images["identity"]))
    sets, author = [], decisions.login_name()
    for now in compress(current_labels(alike), alike.images["file"].isin(chosen.images["file"])):
        by_model = {*now.modelled, *(box.label for box in now.boxes if box.author == SORTER)}
        settled = [] if now.in_doubt else [name for name in now.covered if name not in by_model]
        if classes := [name for name in dataset.classes if name not in settled]:
            boxes = [box._replace(uncertain=False, author=author) for box in now.boxes if box.label in classes]
            sets.append(now.new_set(boxes, classes, settled))
    return sets


def without_lookalikes(project: Project, chosen: Dataset, marking: Marking) -> tuple[Dataset, list[str]]:
    """Keeping a crowd of images must not free those among them that resemble a removed or a private one."""
    is_held = (chosen.images["reason"] == HELD) | chosen.images["identity"].isin(project.result(LISTED).keys())
    if not marking.keep or is_held.all() or not is_held.any():
        return chosen, []
    note = f"Look-alikes of a removed or private image, which only a mark of their own frees: {is_held.sum():,}."
    return chosen.select(~is_held), [note]


def on_both_sides(chosen: Dataset) -> pd.Series:
    """Return which images are in doubt beside a copy that is chosen too. Vouching for both says nothing."""
    images = chosen.images
    is_kept = images["status"] != "rejected"
    rivals = is_kept.groupby(images["siblings"]).transform("sum") > 1
    return images["identity"].isin(images["identity"][rivals & (images["status"] == "uncertain")])


def one_file_each(dataset: Dataset) -> Dataset:
    """Of several files that are one image, the one that is used speaks for it."""
    images = dataset.images
    order = (images["status"] == "rejected").sort_values(kind="stable").index
    return dataset.select(~images["identity"][order].duplicated())
