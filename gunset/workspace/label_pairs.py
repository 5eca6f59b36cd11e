"""Setting a folder's labels beside a dataset's own, image by image, in its classes and pixels."""

from collections.abc import Mapping, Sequence
from typing import Any

from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.core.labels import ROUNDING_PX, Box, are_the_same, of_class, unchanged_pairs, unmatched
from gunset.core.names import class_key
from gunset.formats.coverage import UNKNOWN, boxes_from_text
from gunset.formats.writing import FORMATS
from gunset.store.decisions import AddedSet, load_sets
from gunset.store.sightings import imported_boxes
from gunset.workspace.classes import ClassMap, class_map, in_classes, require_claimed
from gunset.workspace.label_changes import Current, Given, current_labels
from gunset.workspace.matching import match_images
from gunset.workspace.opening import Project

Pair = tuple[Given, Current]


def pair_labels(
    project: Project, ours: Dataset, theirs: Dataset, place: str, author: str | None, merge: bool
) -> tuple[list[Pair], list[Finding]]:
    """Return a pair for each image that both have, and the findings of reading and matching.

    With `merge`, an export's labels keep what others have changed since it was written.
    """
    images, mapping = theirs.images, class_map(project)
    theirs = theirs.select(((images["status"] != "unlabelled") | images["covered"].notna()) & images["label"].isna())
    matches, findings = match_images(project, ours, theirs)
    theirs = theirs.select(theirs.images.index.isin(matches.keys()))
    require_claimed(project, theirs.boxes["label"].value_counts().to_dict())
    current, flags = current_labels(ours), FORMATS[theirs.format].flags if theirs.format in FORMATS else ()
    earlier = {
        each.added.sha256: each.added for each in load_sets(project.catalogue, project.name) if each.subject == place
    }
    pairs = []
    for image, boxes, row in zip(theirs.images.itertuples(), theirs.box_lists(), matches.values(), strict=True):
        now = current[row]
        given = _given(image, in_classes([box._replace(author=author) for box in boxes], mapping), now, flags)
        if (text := getattr(image, "exported_boxes", None)) not in (None, UNKNOWN):
            exported = in_classes(boxes_from_text(text, now.size), mapping)
            start = _last_handed_in(exported, earlier.get(now.sha256), mapping, given.rounding_px)
            # An empty label for an image that went out with none is an answer.
            unedited = bool(exported) and given.complete and are_the_same(given.boxes, start, given.rounding_px)
            given = given._replace(seen=exported + given.boxes, is_exported=True, unedited=given.unedited or unedited)
            given = given.with_changes_since(start, now) if merge and given.complete else given
        pairs.append((given, now))
    return pairs, [finding for finding in theirs.findings if finding.kind != "unread_file"] + findings


def _given(image: Any, drawn: list[Box], now: Current, flags: Sequence[str]) -> Given:
    """`flags` are those that the files' format can hold. A box that came back unchanged keeps its others."""
    across, down = now.size[0] / image.width, now.size[1] / image.height
    boxes = [box.placed(box.x1 * across, box.y1 * down, box.x2 * across, box.y2 * down) for box in drawn]
    rounding_px = ROUNDING_PX * max(1, across, down)
    for i, j in unchanged_pairs(boxes, now.boxes, rounding_px):
        lost = {flag: getattr(now.boxes[j], flag) for flag in ("crowd", "difficult") if flag not in flags}
        boxes[i] = boxes[i].placed(*now.boxes[j].corners)._replace(**lost)
    is_as_written = image.covered is not None
    return Given(boxes, image.complete or bool(image.covered), rounding_px, now.every_box, unedited=is_as_written)


def _last_handed_in(exported: list[Box], earlier: AddedSet | None, mapping: ClassMap, rounding_px: float) -> list[Box]:
    """Return the boxes that the folder had when it last came, if it was this same export; or else those exported."""
    seen = in_classes(earlier.seen, mapping) if earlier else []
    if earlier is None or len(unchanged_pairs(exported, seen, rounding_px)) < len(exported):
        return exported
    boxes, taken = in_classes(earlier.boxes, mapping), {mapping.get(class_key(label)) for label in earlier.classes}
    own = [boxes[at] for at, _ in unchanged_pairs(boxes, seen, rounding_px)]  # The rest were merged in.
    return own + [box for box in exported if box.label not in taken]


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
        standing = [theirs[at] for at, _ in unchanged_pairs(theirs, now.boxes)]
        kept = [box for box in standing if unmatched([box], of_class(given.boxes, box.label))]
        given.boxes.extend(kept)
        count += len(kept)
    message = (
        f"Boxes that are kept since the files do not name their labels: {count:,}. To remove them, add --empty negative"
    )
    return [Finding("not_taken", "", message)] if count else []
