"""Giving each image the labels that its source's set and the added ones resolve to."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gunset.core.boxes import enclose
from gunset.core.class_names import class_key
from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.core.label_precedence import Labels, LabelSet, resolve
from gunset.core.labels import Box, join_names, split_names
from gunset.store.decisions import EDIT, Mark, StoredSet
from gunset.store.identities import Frame, load_frames
from gunset.workspace.labels.edits import CHOOSING
from gunset.workspace.labels.source_sets import ClassMap, class_map, coverage_of, require_claimed
from gunset.workspace.project import Project

NEW_BOXES = "new_boxes"


def resolve_labels(
    project: Project,
    dataset: Dataset,
    imported: Sequence[LabelSet],
    marks: Mapping[str, Mark],
    stored: Sequence[StoredSet],
) -> tuple[Dataset, pd.DataFrame | None]:
    """Return the dataset with its boxes and statuses and, if it has edits, the table of its boxes without those.

    `answer`, `answered` and `edited` become columns, as in `Labels`.
    """
    images, mapping = dataset.images, class_map(project)
    identities, checksums = images["identity"].tolist(), images["sha256"].tolist()
    present = set(identities)
    stored = [each for each in stored if each.identity in present]
    _require_known_names(project, stored, mapping)
    added = defaultdict(list)
    for each in stored:
        added[each.identity].append(each)
    shared = images["identity"].isin(added.keys()) | images["identity"].duplicated(keep=False)
    frames = load_frames(project.catalogue, [*(each.added.sha256 for each in stored), *images["sha256"][shared]])
    # Two sources can hold one image, and each have labelled some of its classes.
    partial = defaultdict(list)
    for sha256, own in zip(checksums, imported, strict=True):
        if sha256 in frames and 0 < len(own.coverage) < len(dataset.classes) and not own.lost_a_row:
            partial[frames[sha256]].append(own)

    resolved: list[Labels] = []
    for identity, sha256, own in zip(identities, checksums, imported, strict=True):
        partners = partial.get(frames[sha256], []) if sha256 in frames else []
        sets = [each for each in partners if each is not own] if own in partners else []
        sets += [own, *(_in_todays_terms(each, frames, sha256, mapping) for each in added.get(identity, ()))]
        if (mark := marks.get(identity)) and mark.verdict == "keep":  # It overrules only what came before it.
            sets = [each._replace(rejection=None) if each.decision < mark.decision else each for each in sets]
        resolved.append(resolve(sets, dataset.classes))

    findings = [
        Finding(NEW_BOXES, file, f"its source has {labels.unseen} boxes that came after a person labelled it")
        for file, labels in zip(images["file"].tolist(), resolved, strict=True)
        if labels.unseen
    ]
    dataset = dataset.with_box_lists(labels.boxes for labels in resolved).assign(
        status=[labels.status for labels in resolved],
        complete=[labels.complete for labels in resolved],
        covered=[None if labels.complete else join_names(labels.covered) for labels in resolved],
        modelled=[join_names(labels.modelled) or None for labels in resolved],
        labelled_by=[labels.labelled_by for labels in resolved],
        reason=[labels.rejection or (NEW_BOXES if labels.unseen else None) for labels in resolved],
        answer=[labels.answer for labels in resolved],
        answered=[labels.answered for labels in resolved],
        edited=[labels.edited for labels in resolved],
    )
    has_edits = dataset.images["edited"].any()
    unedited = dataset.with_box_lists(labels.unedited for labels in resolved).without_repeats() if has_edits else None
    return dataset.noting(findings), None if unedited is None else unedited.boxes


def covered_classes(dataset: Dataset) -> list[list[str]]:
    """Return, for each image of a curated dataset, the classes that have been looked for in it."""
    columns = (dataset.images[name].tolist() for name in ("complete", "covered", "labelled_by"))
    return [
        (dataset.classes if author else [])
        if complete
        else [name for name in dataset.classes if name in split_names(covered)]
        for complete, covered, author in zip(*columns, strict=True)
    ]


def _require_known_names(project: Project, stored: list[StoredSet], mapping: ClassMap) -> None:
    counts = Counter(box.label for each in stored for box in each.added.boxes)
    # A negative whose class was renamed would otherwise say nothing, and boxes that it replaced would come back.
    for classes in {tuple(each.added.classes) for each in stored}:
        if not any(class_key(label) in mapping for label in classes):
            counts.update(dict.fromkeys(classes, 0))
    require_claimed(project, counts)


def _in_todays_terms(stored: StoredSet, frames: Mapping[str, Frame], sha256: str, mapping: ClassMap) -> LabelSet:
    added = stored.added

    def converted(boxes: Sequence[Box]) -> list[Box]:
        named = [
            box._replace(label=name, drawn_as=key)
            for box in boxes
            if (name := mapping.get(key := class_key(box.label), "")) is not None
        ]
        return _moved(named, frames[added.sha256], frames[sha256])

    is_rejection = added.status == "rejected"
    return LabelSet(
        stored.origin,
        converted(added.boxes),
        {} if is_rejection else coverage_of(added.classes, added.left_out, mapping),
        lost_a_row=not added.complete,
        uncertain=added.status == "uncertain",
        rejection=(added.reason or "rejected") if is_rejection else None,
        seen=converted(added.seen),
        decision=stored.decision,
        is_edit=added.status == EDIT,
        is_choice=stored.command == CHOOSING,
    )


def _moved(boxes: list[Box], drawn_on: Frame, shown_by: Frame) -> list[Box]:
    """Return the boxes in the pixels of another file of their image, less those that it has cropped away."""
    if drawn_on == shown_by:
        return boxes
    to_unit = np.diag([1 / drawn_on.width, 1 / drawn_on.height, 1])
    affine = np.diag([shown_by.width, shown_by.height, 1]) @ shown_by.affine @ np.linalg.inv(drawn_on.affine) @ to_unit
    moved = []
    for box in boxes:
        xs, ys, _ = affine @ [[box.x1, box.x2, box.x1, box.x2], [box.y1, box.y1, box.y2, box.y2], [1, 1, 1, 1]]
        x1, y1, x2, y2 = enclose(
            xs.clip(0, shown_by.width).round(6).tolist(), ys.clip(0, shown_by.height).round(6).tolist()
        )
        if x1 < x2 and y1 < y2:
            moved.append(box.placed(x1, y1, x2, y2))
    return moved
