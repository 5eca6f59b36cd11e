"""Mapping each source's labels to the dataset's classes, so that no gun ever becomes background."""

import json
from dataclasses import replace

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import suggest
from gunset.core.findings import Finding
from gunset.core.names import class_key
from gunset.workspace.opening import NamedSource, Project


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


def map_labels(project: Project, dataset: Dataset, source: NamedSource | None = None) -> Dataset:
    """Return the dataset with its boxes in the project's classes. A label that none claims is an error."""
    mapping, counts = class_map(project, source), dataset.boxes["label"].value_counts()
    if unclaimed := [label for label in counts.index if class_key(label) not in mapping]:
        listed = ", ".join(f"'{label}' ({counts[label]:,} boxes)" for label in unclaimed[:20])
        message = (
            f"no class claims {listed} from {source.name if source else 'the added labels'}; "
            "list each under its class in 'classes', or under 'ignore' to drop its boxes."
        )
        raise project.error(message, *(("sources", source.position) if source else ("classes",)))
    labels = dataset.boxes["label"].map({label: mapping[class_key(label)] for label in counts.index})
    boxes = dataset.boxes.assign(label=labels)[labels.notna()]
    images = dataset.images
    emptied = (images["status"] == "labelled") & images["label"].isna() & ~images["file"].isin(boxes["file"])
    images = images.assign(status=images["status"].mask(emptied, "negative"))
    return replace(dataset, images=images, boxes=boxes, classes=list(project.config.classes))


def apply_source(project: Project, source: NamedSource, dataset: Dataset) -> Dataset:
    """Return the source's pictures with the classes and statuses that its settings give them."""
    settings, was_empty = source.settings, dataset.images["status"] == "negative"
    dataset = map_labels(project, dataset, source)
    images = dataset.images
    # A class folder says what a picture shows but not where, so the picture waits for boxes.
    status = images["status"].mask(was_empty, settings.empty).mask(images["label"].notna(), "unlabelled")
    absent, unlabelled = (
        {_class(project, source, key, name) for name in getattr(settings, key)} for key in ("absent", "unlabelled")
    )
    is_labelled = status.isin(["labelled", "negative"])
    present = set(dataset.boxes["label"].unique())
    if wrongly := sorted(absent & present):
        message = f"{source.name} does have {wrongly[0]} boxes; take {wrongly[0]} out of 'absent'."
        raise project.error(message, "sources", source.position, "absent")
    never = [name for name in dataset.classes if name not in present | absent | unlabelled]
    if never and is_labelled.any() and not (settings.negative and not present):
        names = ", ".join(never)
        raise project.error(
            f"{source.name} has no box of {names}; add 'absent: [{names}]' to it if its pictures show none, "
            f"or 'unlabelled: [{names}]' if they should wait for those boxes.",
            *("sources", source.position),
        )
    findings = []
    if settings.negative:
        words = [word for word, name in class_map(project, source).items() if name]
        suspect = pd.Series(
            [any(word in class_key(label or "") for word in words) for label in images["label"]], dtype=bool
        )
        status = status.mask((status == "unlabelled") & images["complete"] & ~suspect, "negative")
        findings += [
            Finding("not_negative", file, "its folder is named for a class") for file in images["file"][suspect]
        ]
    complete = images["complete"] & ~(status.isin(["labelled", "negative"]) & bool(unlabelled))
    dataset = dataset.assign(
        status=status,
        complete=complete,
        label=None,
        labelled_by=pd.Series("import", images.index, dtype=object).where(status.isin(["labelled", "negative"]), None),
        reason=pd.Series("empty_label", images.index, dtype=object).where(status == "rejected", None),
    )
    return dataset.noting(findings)


def apply_added_labels(project: Project, dataset: Dataset, added: Dataset) -> Dataset:
    """Return the dataset with labels from `gunset label` and annotators in place of its sources' own."""
    if not len(added):
        return dataset
    added = map_labels(project, added)
    mapping, latest = class_map(project), added.images.set_index("sha256")
    # Labels drawn before a class was added say nothing about it.
    covers = {
        text: {mapping.get(class_key(name)) for name in json.loads(text)} >= set(dataset.classes)
        for text in set(latest["classes"])
    }
    latest["complete"] &= latest["classes"].map(covers).astype(bool)
    images = dataset.images.copy()
    chosen = images["sha256"].isin(latest.index)
    for ours, theirs in (("status", "status"), ("complete", "complete"), ("labelled_by", "origin")):
        images.loc[chosen, ours] = latest.loc[images["sha256"][chosen], theirs].to_numpy()
    images.loc[chosen, "reason"] = latest.loc[images["sha256"][chosen], "reason"].to_numpy()
    new = images.loc[chosen, ["file", "sha256"]].merge(added.boxes.rename(columns={"file": "sha256"}), on="sha256")
    kept = dataset.boxes[~dataset.boxes["file"].isin(images["file"][chosen])]
    return replace(dataset, images=images, boxes=pd.concat([kept, new.drop(columns="sha256")]))


def _class(project: Project, source: NamedSource, key: str, name: str) -> str:
    found = class_map(project).get(class_key(name))
    if found is None:
        message = f"'{name}' is not one of the classes; {suggest(name, project.config.classes)}"
        raise project.error(message, "sources", source.position, key)
    return found
