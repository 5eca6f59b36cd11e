"""The curate step: from the sources' sightings to the dataset's memberships."""

from collections import Counter
from typing import Any

import pandas as pd

from gunset.core.dataset import Dataset, concatenate
from gunset.core.errors import GunsetError
from gunset.core.groups import join_groups
from gunset.curation.labels import check_labels
from gunset.curation.pictures import check_pictures
from gunset.jobs.grouping import find_groups
from gunset.release.gate import require_sound_files
from gunset.splits.groups import declared_groups
from gunset.store import members
from gunset.store.catalogue import Step
from gunset.store.sightings import load_labels, load_source
from gunset.workspace.classes import apply_added_labels, apply_source
from gunset.workspace.opening import NamedSource, Project

_COST_NO_PICTURE = {
    "encoding_assumed",
    "in_two_splits",
    "missing_split",
    "no_class_names",
    "several_annotations",
    "unread_file",
}


def curate(project: Project, key: str) -> Dataset:
    catalogue, name = project.catalogue, project.name
    dataset = concatenate([_load(project, source) for source in project.sources])
    dataset = apply_added_labels(project, dataset, load_labels(catalogue, name))
    marks = catalogue.marks(name)
    verdicts, marked_groups = (
        dataset.images["sha256"].map({sha256: mark[field] for sha256, mark in marks.items()}) for field in (0, 1)
    )
    dataset = _check_quality(project, dataset, verdicts)
    declared = join_groups(dataset.images["file"], marked_groups, dataset.images["group"])
    dataset = _drop_copies(project, dataset.assign(group=declared, declared_group=declared), verdicts)
    dataset = _reject(dataset, verdicts == "reject", "marked")
    dataset = dataset.assign(complete=dataset.images["complete"] | (verdicts == "keep"))

    kept = dataset.select(dataset.images["status"] != "rejected").assign(split=None)
    findings = dataset.findings + check_labels(kept, project.config.quality.min_box_side_px)
    with catalogue.transaction():
        members.replace_members(catalogue, name, dataset)
        catalogue.record_step(name, "curate", Step(key, _summary(dataset)), findings)
    return members.as_loaded(dataset)


def _load(project: Project, source: NamedSource) -> Dataset:
    settings = source.settings
    dataset = apply_source(project, source, load_source(project.catalogue, source.key))
    images = dataset.images
    try:
        groups = declared_groups(images, settings)
    except GunsetError as error:
        raise project.error(str(error), "sources", source.position) from error
    if settings.split == "keep" and images["split"].isna().all():
        raise project.error(f"{source.name} has no split to keep; remove 'split: keep'.", "sources", source.position)
    # A video or a film's page is the same group in any source; a folder, a day or a file's name is not.
    shared = groups.isin(images["video"].dropna()) | groups.str.contains("://", regex=False)
    is_crawled = (
        images["url"].notna() & (not hasattr(settings, "path")) & (not getattr(settings, "is_own_footage", False))
    )
    return dataset.assign(
        group=groups.where(shared, f"{source.name}/" + groups),
        source=source.name,
        split=images["split"] if settings.split == "keep" else settings.split,
        licence=[licence or settings.licence for licence in images["licence"].tolist()],
        author=[author or settings.author for author in images["author"].tolist()],
        scene_links=settings.group_by is None,
        quality=settings.quality or ["reject-unlabelled" if each else "flag" for each in is_crawled.tolist()],
    ).under(source.name)


def _check_quality(project: Project, dataset: Dataset, verdicts: pd.Series) -> Dataset:
    images = dataset.images
    findings = check_pictures(dataset, project.config.quality, project.catalogue)
    faults = images["file"].map({finding.file: finding.kind for finding in reversed(findings)})
    require_sound_files(dataset.select(faults == "unreadable"))
    # Someone's work went into a labelled picture, and night footage is dark by nature, so those are only flagged.
    strict = (images["quality"] == "reject") | (
        (images["quality"] == "reject-unlabelled") & (images["status"] == "unlabelled")
    )
    rejected = (faults == "unreadable") | (faults.notna() & strict & (verdicts != "keep"))
    return _reject(dataset.noting(findings), rejected, faults)


def _drop_copies(project: Project, dataset: Dataset, verdicts: pd.Series) -> Dataset:
    version = members.latest_version(project.catalogue, project.name)
    placements = members.placements(project.catalogue, project.name, version) if version else []
    images = dataset.images
    checksums = dict(zip(images["file"].tolist(), images["sha256"].tolist(), strict=True))
    frozen = {file for file, sha256, _ in placements if checksums.get(file) == sha256}
    table, findings = find_groups(
        dataset,
        images["scene_links"],
        among=images["status"] != "rejected",
        cache=project.catalogue,
        frozen=frozen,
        name=project.name,
    )
    same_bytes = table["twin"].map(checksums.get, na_action="ignore") == images["sha256"]
    dropped = table["twin"].notna() & ((verdicts != "keep") | same_bytes)
    # Of two copies whose labels disagree, the one with fewer boxes would teach that an object is background.
    disputed = table["cluster"].isin(
        table["cluster"][images["file"].isin({f.file for f in findings if f.kind == "labels_disagree"})]
    )
    boxes = images["file"].map(dataset.boxes["file"].value_counts()).fillna(0)
    # An annotator's answer settles the dispute, however few its boxes.
    answered = (images["labelled_by"] == "person") & dataset.is_usable & ~dropped
    in_doubt = disputed & dataset.is_usable & ~answered & ~dropped & (verdicts != "keep")
    overruled = in_doubt & answered.groupby(table["cluster"]).transform("any")
    short = in_doubt & (boxes < boxes.groupby(table["cluster"]).transform("max"))
    spared = set(images["file"][table["twin"].notna() & ~dropped])
    dataset = dataset.noting(f for f in findings if f.kind != "copy" or f.file not in spared)
    dataset = dataset.assign(
        group=table["group"],
        siblings=table["siblings"],
        twin=table["twin"],
        status=images["status"].mask(short, "uncertain"),
    )
    return _reject(_reject(dataset, overruled, "overruled_copy"), dropped, "copy")


def _reject(dataset: Dataset, rejected: pd.Series, reason: Any) -> Dataset:
    images = dataset.images
    return dataset.assign(
        status=images["status"].mask(rejected, "rejected"), reason=images["reason"].mask(rejected, reason)
    )


def _summary(dataset: Dataset) -> dict[str, Any]:
    images = dataset.images
    kept = images["status"] != "rejected"
    files = set(images["file"].tolist())
    skipped = Counter(
        f.kind for f in dataset.findings if f.file and f.file not in files and f.kind not in _COST_NO_PICTURE
    )
    return {
        "classes": dataset.classes,
        "images": images["status"].value_counts().to_dict(),
        "boxes_read": dataset.boxes["label"].value_counts().to_dict(),
        "failed": dict(skipped.most_common()),
        "dropped": images["reason"][~kept].value_counts().to_dict(),
        "waiting": int((kept & ~dataset.is_usable).sum()),
        "usable": int(dataset.is_usable.sum()),
        "digest": members.labels_digest(dataset.usable(), "file", "source", "split", "group", "siblings"),
    }
