"""`gunset label`: taking in labels that were drawn elsewhere for a dataset's images, and taking them back."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike, user_path
from gunset.core.findings import Finding
from gunset.core.labels import ROUNDING_PX, Box, split_names, unchanged_pairs
from gunset.core.names import class_key
from gunset.formats.coverage import UNKNOWN, boxes_from_text, label_in_text
from gunset.formats.reading import given_names, read
from gunset.formats.writing import FORMATS
from gunset.store.decisions import AddedSet, append_sets, decide, load_sets, withdraw
from gunset.workspace.build import bring_up_to_date
from gunset.workspace.classes import ClassMap, class_map, require_claimed
from gunset.workspace.label_changes import CHANGES, Current, Given, Reading
from gunset.workspace.matching import match_images
from gunset.workspace.opening import Project, open_project
from gunset.workspace.resolving import covered_classes
from gunset.workspace.standing import load_curated

_LISTING_FORMATS = ("coco", "cvat", "via")
_PASSED_OVER = {
    "empty": "have no new box, and are left as they were; if someone looked at them, add --empty negative",
    "outranked": "keep boxes from a source or a person, which outrank a model's",
    "stale": "are as they were exported, and keep the labels that they have been given since",
}


class Labelled(NamedTuple):
    """Of the `pictures` that the files label, some are `changed`, and some of those are still `waiting` for a class.

    `changes` counts boxes that were added, moved, removed or confirmed, and new negatives.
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
        declared = [*theirs.classes, *(given_names(classes) or ())]
        sets, outcome = _new_sets(project, ours, theirs, declared, model_labelled, empty, author)
        if not outcome.pictures:
            example = next(
                (f" {f.file} {f.message}." for f in outcome.findings if f.kind in ("unknown_picture", "size_mismatch")),
                "",
            )
            raise GunsetError(f"{path} has labels for no image of {name}.{example}")
        if sets and not dry_run:
            with project.catalogue.transaction():
                decision = decide(project.catalogue, name, "label", subject=str(place), author=author, reason=reason)
                append_sets(project.catalogue, name, decision, "model" if model_labelled else "person", author, sets)
            bring_up_to_date(project)
        return outcome


def _new_sets(
    project: Project,
    ours: Dataset,
    theirs: Dataset,
    declared: list[str],
    by_model: bool,
    empty: str | None,
    author: str | None,
) -> tuple[list[AddedSet], Labelled]:
    mapping, images = class_map(project), theirs.images
    theirs = theirs.select(((images["status"] != "unlabelled") | images["covered"].notna()) & images["label"].isna())
    matches, findings = match_images(project, ours, theirs)
    findings = [f for f in theirs.findings if f.kind != "unread_file"] + findings
    labelled = theirs.select(theirs.images.index.isin(matches.keys()))
    require_claimed(project, labelled.boxes["label"].value_counts().to_dict())
    current, our_images = _current_labels(ours), list(ours.images.itertuples())
    kept_flags = FORMATS[theirs.format].flags if theirs.format in FORMATS else ()
    rows = [
        (
            our_images[own],
            _given(image, boxes, our_images[own], current[own], mapping, kept_flags, author),
            current[own],
        )
        for image, boxes, own in zip(labelled.images.itertuples(), labelled.box_lists(), matches.values(), strict=True)
    ]

    # Files that name no class and hold no box can only mean that there is nothing to see.
    names = {label: name for label in declared or ours.classes if (name := mapping.get(class_key(label)))}
    reading = Reading(
        ours.classes, list(dict.fromkeys(names.values())), by_model, theirs.format in _LISTING_FORMATS, empty
    )
    undrawn = reading.undrawn_classes([(given, now) for _, given, now in rows])
    looked_for = [name for name in reading.declared if name not in undrawn]
    taking: dict[str, tuple[Any, Given, Current, list[str]]] = {}
    for image, given, now in sorted(rows, key=lambda row: -len(row[1].boxes)):
        if (taken := reading.classes_to_take(given, now, looked_for)) and image.identity not in taking:
            taking[image.identity] = image, given, now, taken
        elif taken and len(given.boxes) < len(taking[image.identity][1].boxes):
            findings.append(Finding("labels_twice", image.file, "is labelled twice; the set with more boxes was taken"))

    seen: dict[str, list[Box]] = defaultdict(list)  # Two sources can hold one image, each with boxes of its own.
    for image, now in zip(our_images, current, strict=True):
        seen[image.identity] += now.boxes
    sets, lacking = [], Counter[str]()
    for image, given, now, taken in taking.values():
        reading.count(given, now, taken)
        boxes = [box._replace(label=box.drawn_as or box.label) for box in given.boxes if box.label in taken]
        looked, left_out = (
            [label for label in names if names[label] in taken],
            [n for n in ours.classes if n not in taken],
        )
        shown = seen[image.identity] if given.exported is None else given.exported
        status = "labelled" if boxes else "negative"
        sets.append(AddedSet(image.sha256, status, boxes, looked, left_out, shown, given.complete))
        lacking[
            ", ".join(name for name in left_out if name not in now.covered) if given.complete else "a row that was lost"
        ] += 1
    del lacking[""]

    notes = [f"{count:,} images {_PASSED_OVER[why]}" for why, count in reading.passed_over.items() if count]
    notes += [
        f"The files have no box of {name}, so its boxes are kept; to remove them, add --empty negative"
        for name in undrawn
    ]
    notes += [f"{count:,} images still wait for {what}" for what, count in lacking.items()]
    if set(ours.classes) - set(reading.declared) and lacking and not by_model:
        named = ", ".join(reading.declared) or "other classes"
        notes.append(f"The files name only {named}; if more were looked for, list them all with --classes")
    findings += [Finding("not_taken", "", note) for note in notes]
    changes = {key: int(reading.changes[key]) for key in CHANGES}
    return sets, Labelled(len(matches), findings, len(sets), sum(lacking.values()), changes)


def _current_labels(dataset: Dataset) -> list[Current]:
    images = dataset.images
    # What is said of an image holds for each source that has it, and so settles the doubts of all.
    in_doubt = images["identity"].isin(images["identity"][images["status"] == "uncertain"]).tolist()
    modelled = map(split_names, images["modelled"].tolist())
    return list(map(Current, dataset.box_lists(), covered_classes(dataset), modelled, in_doubt))


def _given(
    image: Any, boxes: list[Box], own: Any, now: Current, mapping: ClassMap, flags: Sequence[str], author: str | None
) -> Given:
    """`flags` are those that the files' format can hold. A box that came back unchanged keeps its others."""
    across, down = own.width / image.width, own.height / image.height
    rounding_px = ROUNDING_PX * max(1, across, down)
    boxes = [
        Box(
            name,
            b.x1 * across,
            b.y1 * down,
            b.x2 * across,
            b.y2 * down,
            b.crowd,
            b.difficult,
            False,
            b.score,
            author,
            b.label,
        )
        for b in boxes
        if (name := mapping[class_key(b.label)])
    ]
    for i, j in unchanged_pairs(boxes, now.boxes, rounding_px):
        fields = {"x1", "y1", "x2", "y2", "crowd", "difficult"} - set(flags)
        boxes[i] = boxes[i]._replace(**{name: getattr(now.boxes[j], name) for name in fields})
    exported = None
    if (text := getattr(image, "exported_boxes", None)) not in (None, UNKNOWN):
        classes = {label_in_text(label): name for label, name in mapping.items() if name}
        exported = [
            box._replace(label=classes.get(box.label, box.label))
            for box in boxes_from_text(text, (own.width, own.height))
        ]
    untouched = image.covered is not None
    return Given(boxes, image.complete or (untouched and bool(image.covered)), rounding_px, exported, untouched)


def _undo(project: Project, place: Path | None, author: str | None, reason: str | None, dry_run: bool) -> Labelled:
    catalogue, name = project.catalogue, project.name
    added = [each for each in load_sets(catalogue, name) if each.command in ("label", "annotate accept")]
    if not (sets := [each for each in added if place is None or each.subject == str(place)]):
        remedy = "; leave out the path to undo the latest labels" if added else ""
        raise GunsetError(f"{name} has no labels {f'from {place} ' if place else ''}to take back{remedy}.")
    sets = [each for each in sets if each.decision == sets[-1].decision]
    if not dry_run:
        with catalogue.transaction():
            withdraw(
                catalogue,
                decide(catalogue, name, "label --undo", subject=sets[0].subject, author=author, reason=reason),
                sets,
            )
        bring_up_to_date(project)
    note = Finding("undone", "", f"They came from {sets[0].subject}")
    return Labelled(len(sets), [note] if sets[0].subject else [], len(sets), 0, dict.fromkeys(CHANGES, 0))
