"""Mapping each source's labels to the dataset's classes, so that no gun ever becomes background."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from gunset.core.class_names import class_key
from gunset.core.dataset import Dataset
from gunset.core.errors import suggest
from gunset.core.findings import Finding
from gunset.core.label_precedence import WHOLE, Coverage, LabelSet
from gunset.core.labels import Box, split_names
from gunset.workspace.labels.negatives import find_negatives, vouched_classes
from gunset.workspace.project import NamedSource, Project

ClassMap = Mapping[str, str | None]


def class_map(project: Project, source: NamedSource | None = None) -> dict[str, str | None]:
    """Return the class of each label, by its `class_key`; an ignored label has None."""
    config = project.config
    mapping: dict[str, str | None] = dict.fromkeys(map(class_key, config.ignore))
    mapping |= {class_key(label): name for name, aliases in config.classes.items() for label in (name, *aliases)}
    if source:
        own = {
            class_key(label): _class(project, source, "classes", to) for label, to in source.settings.classes.items()
        }
        mapping |= dict.fromkeys(map(class_key, source.settings.ignore)) | own
    return mapping


def map_labels(project: Project, dataset: Dataset, source: NamedSource) -> Dataset:
    """Return the dataset with its boxes in the project's classes, and each one's own label as `drawn_as`."""
    mapping, counts = class_map(project, source), dataset.boxes["label"].value_counts()
    require_claimed(project, counts.to_dict(), source)
    keys = dataset.boxes["label"].map({label: class_key(label) for label in counts.index})
    labels = keys.map(mapping)
    boxes = dataset.boxes.assign(label=labels, drawn_as=keys)[labels.notna()]
    return replace(dataset, boxes=boxes, classes=list(project.config.classes))


def in_classes(boxes: Sequence[Box], mapping: ClassMap) -> list[Box]:
    """Return the boxes that have a class, each under its name and with its own label as `drawn_as`."""
    return [
        box._replace(label=name, drawn_as=box.label) for box in boxes if (name := mapping.get(class_key(box.label)))
    ]


def require_claimed(project: Project, counts: Mapping[str, int], source: NamedSource | None = None) -> None:
    """Take the number of boxes of each label, and stop at one that is neither a class's nor ignored."""
    mapping = class_map(project, source)
    if unclaimed := [label for label in counts if class_key(label) not in mapping]:
        listed = ", ".join(f"'{label}' ({counts[label]:,} boxes)" for label in unclaimed[:20])
        message = (
            f"no class claims {listed} from {source.name if source else 'the added labels'}; "
            "list each under its class in 'classes', or under 'ignore' to drop its boxes."
        )
        if all(label.isdecimal() for label in unclaimed):
            message += f" If they are ids, give their names with {'names:' if source else '--classes'}."
        raise project.error(message, *(("sources", source.position) if source else ("classes",)))


def coverage_of(looked_for: Iterable[str], left_out: Iterable[str], mapping: ClassMap) -> dict[str, Coverage]:
    """Return, in today's classes, the coverage of an author who looked for some labels and not for others."""
    looked, left = (frozenset(map(class_key, labels)) for labels in (looked_for, left_out))
    return {
        name: Coverage(
            *(frozenset(key for key in keys if mapping.get(key) == name) for keys in (looked, left - looked))
        )
        for name in filter(None, map(mapping.get, looked))
    }


def imported_sets(
    project: Project, source: NamedSource, dataset: Dataset, is_part: bool = False
) -> tuple[Dataset, list[LabelSet]]:
    """Return the source's images in the project's classes, and the label set that its settings give each.

    The column `vouched` says which are negatives on the user's word. A part of a source was checked with the whole.
    """
    settings, own_classes, mapping = source.settings, dataset.classes, class_map(project, source)
    dataset = map_labels(project, dataset, source)
    images = dataset.images
    absent, unlabelled = (
        {_class(project, source, key, name) for name in getattr(settings, key)} for key in ("absent", "unlabelled")
    )
    # A class folder says what an image shows but not where, so the image waits for boxes.
    status = images["status"].mask(images["label"].notna(), "unlabelled")
    status = status.mask((status == "negative") & images["complete"], settings.empty)
    if not is_part:
        _require_every_class(project, source, dataset, absent, unlabelled, status.isin(["labelled", "negative"]))
    has_boxes = source.name in project.result("curate")["sources_with_boxes"] if is_part else not dataset.boxes.empty
    vouched, findings = find_negatives(source, images["file"], (status == "unlabelled") & images["complete"], mapping)
    whole = {name: WHOLE for name in dataset.classes if name not in unlabelled}
    then = {*absent, *vouched_classes(project, source, mapping)}
    of_negatives = {name: WHOLE for name in whole if name in then}
    is_all_negative = bool(settings.negative) and not has_boxes  # Its empty label files rest on that word too.
    if (vouched.any() or is_all_negative) and (newer := ", ".join(name for name in whole if name not in then)):
        message = f"{source.name} was vouched for before {newer} came; add 'absent: [{newer}]' if it shows none"
        findings.append(Finding("not_negative", "", message))

    sets = []
    columns = (status.tolist(), vouched.tolist(), images["complete"].tolist(), images["covered"].tolist())
    for boxes, state, is_vouched, complete, covered in zip(dataset.box_lists("drawn_as"), *columns, strict=True):
        coverage = of_negatives if is_vouched or is_all_negative else whole
        if state in ("unlabelled", "rejected") and not is_vouched:
            coverage = {}
        if covered and not complete:  # Partly labelled, as gunset wrote it.
            partly = coverage_of(split_names(covered), own_classes, mapping) | dict.fromkeys(absent, WHOLE)
            coverage = {name: each for name, each in partly.items() if name in whole}
        rejection = "empty_label" if state == "rejected" else None
        sets.append(LabelSet("import", boxes, coverage, not (complete or covered), state == "uncertain", rejection))
    return dataset.assign(label=None, vouched=vouched).noting(findings), sets


def _require_every_class(
    project: Project, source: NamedSource, dataset: Dataset, absent: set[str], unlabelled: set[str], labelled: pd.Series
) -> None:
    present = set(dataset.boxes["label"].unique())
    if wrongly := sorted(absent & present):
        message = f"{source.name} does have {wrongly[0]} boxes; take {wrongly[0]} out of 'absent'."
        raise project.error(message, "sources", source.position, "absent")
    never = [name for name in dataset.classes if name not in present | absent | unlabelled]
    if never and (labelled & dataset.images["complete"]).any() and not (source.settings.negative and not present):
        names = ", ".join(never)
        raise project.error(
            f"{source.name} has no box of {names}; add 'absent: [{names}]' to it if its images show none, "
            f"or 'unlabelled: [{names}]' if they should wait for those boxes.",
            *("sources", source.position),
        )


def _class(project: Project, source: NamedSource, key: str, name: str) -> str:
    found = class_map(project).get(class_key(name))
    if found is None:
        message = f"'{name}' is not one of the classes; {suggest(name, project.config.classes)}"
        raise project.error(message, "sources", source.position, key)
    return found
