"""Setting a folder's labels beside a dataset's own, image by image, in its classes and pixels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gunset.core.boxes import match_boxes, rescaled
from gunset.core.class_names import class_key
from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.core.labels import ROUNDING_PX, SAME_OBJECT_IOU, Box, of_class, unchanged_pairs, unmatched
from gunset.formats.coverage import UNKNOWN, boxes_from_text
from gunset.formats.writing import FORMATS
from gunset.store.decisions import StoredSet, load_sets
from gunset.store.source_images import imported_boxes
from gunset.workspace.labels.changes import Current, Given, current_labels
from gunset.workspace.labels.matching import match_images
from gunset.workspace.labels.source_sets import ClassMap, class_map, in_classes, require_claimed
from gunset.workspace.project import Project

Pair = tuple[Given, Current]


def pair_labels(
    project: Project, ours: Dataset, theirs: Dataset, place: str, author: str | None, merge: bool
) -> tuple[list[Pair], list[Finding]]:
    """Return a pair for each image that both have, and the findings of reading and matching.

    With `merge`, an export's labels keep what others have changed since it was written.
    """
    images, mapping = theirs.images, class_map(project)
    findings = [finding for finding in theirs.findings if finding.kind != "unread_file"]
    has_labels = (images["status"] != "unlabelled") | images["covered"].notna()
    if "exported_boxes" in images and (count := (~has_labels & images["exported_boxes"].astype(bool)).sum()):
        findings.append(
            Finding("not_taken", "", f"Exported images whose labels are missing, and which keep their boxes: {count:,}")
        )
    theirs = theirs.select(has_labels & images["label"].isna())
    matches, misfits = match_images(project, ours, theirs)
    theirs = theirs.select(theirs.images.index.isin(matches.keys()))
    require_claimed(project, theirs.boxes["label"].value_counts().to_dict())
    current, flags = current_labels(ours), FORMATS[theirs.format].flags if theirs.format in FORMATS else ()
    stored = load_sets(project.catalogue, project.name)
    earlier = {each.added.sha256: each for each in stored if (each.subject, each.author) == (place, author)}
    rows = []
    for image, boxes, row in zip(theirs.images.itertuples(), theirs.box_lists(), matches.values(), strict=True):
        now = current[row]
        given = _given(image, in_classes([box._replace(author=author) for box in boxes], mapping), now, flags)
        rows.append((given, now, _history(image, now, earlier.get(now.sha256), mapping)))
    is_continued = _is_continued([(given, history) for given, _, history in rows if history])
    pairs = [
        (_merged(given, now, history, is_continued, merge) if history else given, now) for given, now, history in rows
    ]
    return pairs, findings + misfits


class _History(NamedTuple):
    """An image's boxes as they were exported, and as this author last handed that export in from this place, if so."""

    exported: list[Box]
    handed_in: list[Box] | None


def _history(image: Any, now: Current, earlier: StoredSet | None, mapping: ClassMap) -> _History | None:
    if (text := getattr(image, "exported_boxes", None)) in (None, UNKNOWN):
        return None
    exported, after = in_classes(boxes_from_text(str(text), now.size), mapping), getattr(image, "exported_after", None)
    if earlier is None or not (after or "").isdecimal() or earlier.decision <= int(after or 0):
        return _History(exported, None)
    boxes, seen = in_classes(earlier.added.boxes, mapping), in_classes(earlier.added.seen, mapping)
    own = [boxes[at] for at, _ in unchanged_pairs(boxes, seen)]  # The rest were merged in.
    taken = {mapping.get(class_key(label)) for label in earlier.added.classes}
    return _History(exported, own + [box for box in exported if box.label not in taken])


def _is_continued(rows: list[tuple[Given, _History]]) -> bool:
    """Say whether the folder is the one that was last in its place, and not someone else's copy of the export."""
    edited = [each.handed_in is not None for given, each in rows if not given.has_the_boxes(each.exported)]
    return not edited or any(edited)


def _merged(given: Given, now: Current, history: _History, is_continued: bool, merge: bool) -> Given:
    start = history.handed_in if is_continued and history.handed_in is not None else history.exported
    # An empty label for an image that waits, and went out with no box, is an answer.
    unedited = given.unedited or (given.has_the_boxes(start) and bool(history.exported or not now.waits))
    given = given._replace(seen=history.exported + given.boxes, is_exported=True, unedited=unedited)
    return given.with_changes_since(start, now) if merge and given.complete else given


def _given(image: Any, drawn: list[Box], now: Current, flags: Sequence[str]) -> Given:
    """`flags` are those that the files' format can hold. A box that came back keeps its others."""
    size = image.width, image.height
    boxes = [box.placed(*rescaled(box[1:5], size, now.size)) for box in drawn]
    rounding_px = ROUNDING_PX * max(1, now.size[0] / size[0], now.size[1] / size[1])
    for i, j in unchanged_pairs(boxes, now.boxes, rounding_px):
        boxes[i] = boxes[i].placed(*now.boxes[j].corners)
    if any(box.crowd or box.difficult for box in now.boxes):
        for i, j, _ in match_boxes([b.corners for b in boxes], [b.corners for b in now.boxes], SAME_OBJECT_IOU):
            lost = {flag: getattr(now.boxes[j], flag) for flag in ("crowd", "difficult") if flag not in flags}
            boxes[i] = boxes[i]._replace(**lost)
    is_as_written = image.covered is not None
    return Given(boxes, image.complete or bool(image.covered), rounding_px, now.every_box, unedited=is_as_written)


def note_unnamed_classes(pairs: list[Pair], declared: Mapping[str, str]) -> list[Finding]:
    """In a format with no list of classes, deleting or renaming a class's last box also takes the class out."""
    names = {box.label for given, _ in pairs if given.is_exported for box in given.seen} - set(declared.values())
    message = (
        f"No file names {', '.join(sorted(names))}, so those exported boxes stay. "
        "To remove them, list every class with --classes"
    )
    return [Finding("not_taken", "", message)] if names else []


def keep_unnamed_labels(project: Project, pairs: list[Pair], declared: Mapping[str, str]) -> list[Finding]:
    """Add to the given labels the source's boxes of merged labels that the files do not name.

    With `gun: [pistol, rifle]`, someone who labelled pistols did not look for rifles.
    """
    named = set(map(class_key, declared))
    partly = {name for name in declared.values() if class_key(name) not in named}
    others = {
        key: name for key, name in class_map(project).items() if name in partly and key not in (*named, class_key(name))
    }
    if not others:
        return []
    imported, count = imported_boxes(project.catalogue, [now.sha256 for _, now in pairs]), 0
    for given, now in pairs:
        theirs = in_classes(imported.get(now.sha256, []), others)
        current = [theirs[at] for at, _ in unchanged_pairs(theirs, now.boxes)]
        kept = [box for box in current if unmatched([box], of_class(given.boxes, box.label))]
        given.boxes.extend(kept)
        count += len(kept)
    message = (
        f"Boxes that are kept since the files do not name their labels: {count:,}. To remove them, add --empty negative"
    )
    return [Finding("not_taken", "", message)] if count else []
