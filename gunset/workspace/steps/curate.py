"""The curate step: from the sources' images to the dataset's memberships."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gunset.core.dataset import Dataset, concatenate
from gunset.core.errors import GunsetError
from gunset.core.file_names import fits_pattern
from gunset.core.findings import Finding
from gunset.core.groups import join_groups
from gunset.core.label_precedence import LabelSet
from gunset.core.labels import join_names
from gunset.curation.grouping import find_groups
from gunset.curation.image_checks import check_images
from gunset.curation.label_checks import check_labels, find_repeated_boxes
from gunset.release.licences import allows_sharing, require_sound_files
from gunset.splits.declared_groups import declared_groups
from gunset.store import members
from gunset.store.catalogue import Step
from gunset.store.decisions import Mark, load_marks, load_sets
from gunset.store.identities import files_of_identities, fill_contents
from gunset.store.source_images import load_source
from gunset.store.tombstones import HELD, still_held
from gunset.workspace.following import follow_images
from gunset.workspace.labels.negatives import count_by_folder, vouched_classes
from gunset.workspace.labels.source_sets import class_map, imported_sets
from gunset.workspace.labels.stored_sets import NEW_BOXES, resolve_labels
from gunset.workspace.project import NamedSource, Project
from gunset.workspace.steps.keys import AMENDED, curate_key

_COST_NO_IMAGE = {
    "encoding_assumed",
    "in_two_splits",
    "missing_split",
    "no_class_names",
    "several_annotations",
    "unread_file",
    "passed_over",
    "images_not_here",
}
_OF_THE_WHOLE = ("group", "declared_group", "siblings")
# The findings that a decision can change.
_OF_LABELS = (NEW_BOXES, HELD, "repeated_box", "two_classes", "tiny_box", "copy", "labels_disagree")


def curate(project: Project, key: str, changed: str | None = None) -> Dataset:
    catalogue, name = project.catalogue, project.name
    fill_contents(catalogue)
    loaded = [_load(project, source) for source in project.sources]
    dataset, imported = concatenate([each for each, _ in loaded]), [each for _, sets in loaded for each in sets]
    with_boxes = [source.name for source, (own, _) in zip(project.sources, loaded, strict=True) if len(own.boxes)]
    del loaded
    placements = members.placements(catalogue, name, members.latest_version(catalogue, name))
    dataset = follow_images(project, dataset, placements, changed)
    dataset = _settle(project, dataset, imported, placements, None)
    summary = _summary(project, dataset) | {"sources_with_boxes": with_boxes}
    with catalogue.transaction():
        members.replace_members(catalogue, name, dataset)
        catalogue.record_step(name, "curate", Step(key, summary), dataset.findings)
        catalogue.record_step(name, AMENDED, Step(key, {}))
    return members.as_loaded(dataset)


def amend(project: Project, files: list[str]) -> Dataset:
    """Curate and return only these members, after a decision on some of them. They must include all of their siblings.

    Groups stay as they are, so the next build still curates the whole.
    """
    catalogue, name, record = project.catalogue, project.name, project.catalogue.step(project.name, "curate")
    assert record is not None
    before, own = members.load_members(catalogue, name, record.result["classes"], files), defaultdict(list)
    for source_name, _, file in (file.partition("/") for file in files):
        own[source_name].append(file)
    loaded = [_load(project, source, own[source.name]) for source in project.sources if source.name in own]
    dataset, imported = concatenate([each for each, _ in loaded]), [each for _, sets in loaded for each in sets]
    placements = members.placements(catalogue, name, members.latest_version(catalogue, name), files)
    checksums = files_of_identities(catalogue, dataset.images["identity"].tolist())
    dataset = _settle(project, dataset, imported, placements, checksums)
    rows = pd.Index(before.images["file"]).get_indexer(dataset.images["file"])
    dataset = dataset.assign(**{column: before.images[column].to_numpy()[rows] for column in _OF_THE_WHOLE})

    summary, old, new = dict(record.result), _counts(before), _counts(dataset)
    summary |= {key: summary[key] - old[key] + new[key] for key in ("waiting", "usable")}
    for key in ("images", "boxes_read", "boxes_settled", "boxes_unsettled", "dropped"):
        summary[key] = dict(Counter(summary[key]) + Counter(new[key]) - Counter(old[key]))
    summary["held"] = sorted({*summary["held"]} - {*old["held"]} | {*new["held"]})
    with catalogue.transaction():
        members.replace_members(catalogue, name, dataset, files)
        catalogue.amend_step(name, "curate", summary, files, _OF_LABELS, dataset.findings)
        catalogue.record_step(name, AMENDED, Step(curate_key(project), {}))
    return members.as_loaded(dataset)


def _settle(
    project: Project,
    dataset: Dataset,
    imported: list[LabelSet],
    placements: list[members.Placement],
    checksums: list[str] | None,
) -> Dataset:
    """Return the images with their labels, statuses and groups. For a part, `checksums` are its images' files."""
    catalogue, name = project.catalogue, project.name
    marks = load_marks(catalogue, name, checksums)
    dataset, unedited = resolve_labels(project, dataset, imported, marks, load_sets(catalogue, name, checksums))
    imported.clear()  # They take much memory, and the search needs more.
    dataset = dataset.noting(find_repeated_boxes(dataset)).without_repeats()
    identities = dataset.images["identity"]
    verdicts, marked_groups = (identities.map({key: mark[field] for key, mark in marks.items()}) for field in (0, 1))
    dataset = _hold_lookalikes(project, _check_quality(project, dataset, verdicts), marks)
    # The search passes over an image with no detail, whose files must still share a split.
    repeated = identities.where(identities.duplicated(keep=False))
    declared = join_groups(dataset.images["file"], marked_groups, dataset.images["group"], repeated)
    dataset = dataset.assign(group=declared, declared_group=declared, twin=None)
    if checksums is None or len(dataset) > 1:
        # An edit to one box must neither bring a copy back with the old box, nor settle whose other boxes are right.
        compared = dataset if unedited is None else dataset.with_boxes(unedited)
        settled = _drop_copies(project, compared, verdicts, placements, name if checksums is None else None)
        dataset = settled if unedited is None else _doubt_copies_edited_apart(settled.with_boxes(dataset.boxes))
    dataset = _reject(dataset, verdicts == "reject", "marked")
    kept = dataset.select(dataset.images["status"] != "rejected").assign(split=None)
    return dataset.noting(check_labels(kept, project.config.quality.min_box_side_px))


def _load(project: Project, source: NamedSource, files: list[str] | None = None) -> tuple[Dataset, list[LabelSet]]:
    settings, dataset = source.settings, load_source(project.catalogue, source.key, files)
    dataset = _chosen_files(project, source, dataset) if files is None else dataset
    dataset, sets = imported_sets(project, source, dataset, is_part=files is not None)
    images = dataset.images
    is_crawled = (
        images["url"].notna() & (not hasattr(settings, "path")) & (not getattr(settings, "is_own_footage", False))
    )
    return dataset.assign(
        group=_declared_groups(project, source, images) if files is None else None,
        source=source.name,
        split=images["split"] if settings.split == "keep" else settings.split,
        licence=[licence or settings.licence for licence in _own_licences(project, source, images["licence"])],
        author=[author or settings.author for author in images["author"].tolist()],
        priority=sum(other.priority < settings.priority for other in project.config.sources),
        scene_links=settings.group_by is None,
        quality=settings.quality or ["reject-unlabelled" if each else "flag" for each in is_crawled.tolist()],
    ).under(source.name), sets


def _chosen_files(project: Project, source: NamedSource, dataset: Dataset) -> Dataset:
    """Apply `include` and `exclude`. A pattern that fits no file may be a slip, which would let in or lose images."""
    chosen, files = np.ones(len(dataset), bool), dataset.images["file"].tolist()
    for key in ("include", "exclude"):
        fitting = {pattern: fits_pattern(files, pattern) for pattern in getattr(source.settings, key)}
        if files and (idle := [pattern for pattern, fits in fitting.items() if not any(fits)]):
            message = f"'{idle[0]}' fits no image of {source.name}, such as {files[0]}; correct or delete it."
            raise project.error(message, "sources", source.position, key)
        if fitting:
            chosen &= np.any(list(fitting.values()), axis=0) == (key == "include")
    if chosen.all():
        return dataset
    if not chosen.any():
        raise project.error(f"no image of {source.name} is left to take.", "sources", source.position, "exclude")
    left_out = set(dataset.images["file"][~chosen])
    return replace(dataset.select(chosen), findings=[f for f in dataset.findings if f.file not in left_out])


def _declared_groups(project: Project, source: NamedSource, images: pd.DataFrame) -> pd.Series:
    try:
        groups = declared_groups(images, source.settings)
    except GunsetError as error:
        raise project.error(str(error), "sources", source.position) from error
    if source.settings.split == "keep" and images["split"].isna().all():
        raise project.error(f"{source.name} has no split to keep; remove 'split: keep'.", "sources", source.position)
    return groups


def _own_licences(project: Project, source: NamedSource, licences: pd.Series) -> list[str | None]:
    """Format 1 gave a gallery's images the licence of their page, and did not record which ones."""
    [(first_format,)] = project.catalogue.query("SELECT first_format FROM sources WHERE key = ?", source.key)
    if first_format == 1 and hasattr(source.settings, "gallery"):
        return [None if allows_sharing(licence) else licence for licence in licences.tolist()]
    return licences.tolist()


def _hold_lookalikes(project: Project, dataset: Dataset, marks: Mapping[str, Mark]) -> Dataset:
    held = dataset.images["identity"].isin(still_held(project.catalogue, marks))
    message = "resembles an image that was removed; free it with 'gunset mark --keep', or 'gunset remove' it too"
    findings = [Finding(HELD, file, message) for file in dataset.images["file"][held]]
    return _reject(dataset.noting(findings), held, HELD)


def _check_quality(project: Project, dataset: Dataset, verdicts: pd.Series) -> Dataset:
    images = dataset.images
    findings = check_images(dataset, project.config.quality, project.catalogue)
    faults = images["file"].map({finding.file: finding.kind for finding in reversed(findings)})
    require_sound_files(dataset.select(faults == "unreadable"))
    # Someone's work went into a labelled image, and night footage is dark by nature, so those are only flagged.
    strict = (images["quality"] == "reject") | (
        (images["quality"] == "reject-unlabelled") & (images["status"] == "unlabelled")
    )
    rejected = (faults == "unreadable") | (faults.notna() & strict & (verdicts != "keep"))
    return _reject(dataset.noting(findings), rejected, faults)


def _drop_copies(
    project: Project, dataset: Dataset, verdicts: pd.Series, placements: list[members.Placement], name: str | None
) -> Dataset:
    """The search is remembered under `name`, if any."""
    images = dataset.images
    identities = dict(zip(images["file"].tolist(), images["identity"].tolist(), strict=True))
    frozen = {each.file for each in placements if identities.get(each.file) == each.identity}
    by_model_alone = (images["modelled"] == join_names(dataset.classes)) & (images["answer"] == 0)
    ranks, worked_on = len(project.sources), images[["answer", "edited"]].max(axis=1)
    # A person's work must not be dropped for a copy that merely agrees with it. The split passes to the one that stays.
    is_weak = by_model_alone | ~dataset.is_usable
    precedence = (ranks * (1 + is_weak) - images["priority"]).mask(worked_on > 0, -worked_on)
    table, findings = find_groups(
        dataset,
        images["scene_links"],
        among=images["status"] != "rejected",
        cache=project.catalogue,
        precedence=dict(zip(identities, precedence.tolist(), strict=True)),
        frozen=frozen,
        name=name,
    )
    same_image = table["twin"].map(identities.get, na_action="ignore") == images["identity"]
    dropped = table["twin"].notna() & ((verdicts != "keep") | same_image)
    spared = set(images["file"][table["twin"].notna() & ~dropped])
    dataset = dataset.noting(f for f in findings if f.kind != "copy" or f.file not in spared)
    dataset = dataset.assign(group=table["group"], siblings=table["siblings"], twin=table["twin"])
    disagreeing = images["file"].isin({f.file for f in findings if f.kind == "labels_disagree"})
    disputed = table["cluster"].isin(table["cluster"][disagreeing]) & ~dropped
    if disputed.any():
        authority = (1 + images["answer"].where(images["answered"], 0)).mask(by_model_alone, 0)
        authority = ranks * authority + images["priority"].mask(images["edited"] > 0, images["priority"].max())
        dataset = _settle_disputes(dataset, table["cluster"].where(disputed), authority, disagreeing, verdicts)
    return _reject(dataset, dropped, "copy")


def _doubt_copies_edited_apart(dataset: Dataset) -> Dataset:
    """Copies that agreed before their edits may no longer. Only one that has no edit of its own can then just go."""
    images = dataset.images
    kept_copies = pd.Index(images["file"]).get_indexer(images["twin"])
    theirs = images.take(kept_copies).reset_index(drop=True)
    counts = pd.crosstab(dataset.boxes["file"], dataset.boxes["label"]).reindex(images["file"], fill_value=0).to_numpy()
    is_apart = (images["edited"] != theirs["edited"]) | (counts != counts[kept_copies]).any(axis=1)
    is_apart &= (kept_copies >= 0) & (images["identity"] != theirs["identity"]) & (theirs["edited"] > theirs["answer"])
    is_copy = images["reason"] == "copy"
    is_apart &= (images["status"] != "rejected") | (is_copy & (images["edited"] > theirs["answer"]))
    is_apart &= theirs["status"] != "rejected"
    if not is_apart.any():
        return dataset
    doubted = is_apart | images["file"].isin(images["twin"][is_apart & (images["edited"] > 0)])
    pairs = dict(images[["file", "twin"]][is_apart].to_numpy().tolist())
    findings = [each for each in dataset.findings if each.kind != "copy" or each.file not in pairs]
    findings += [
        Finding("labels_disagree", file, f"is a copy of {other}, but they were not edited alike")
        for file, other in pairs.items()
    ]
    return replace(dataset, findings=findings).assign(
        status=images["status"].mask(doubted, "uncertain"), reason=images["reason"].mask(is_apart & is_copy, None)
    )


def _settle_disputes(
    dataset: Dataset, clusters: pd.Series, authority: pd.Series, disagreeing: pd.Series, verdicts: pd.Series
) -> Dataset:
    """Among copies whose labels disagree, the latest answer overrules the rest, and any labels overrule a model's.

    Next counts the source's priority. Otherwise one with fewer boxes of some class would teach that an object is
    background, and so waits. With as many, the one that is `disagreeing` with the best copy does.
    """
    images, contending = dataset.images, clusters.notna() & dataset.is_usable & (verdicts != "reject")

    def highest(values: pd.Series) -> pd.Series:
        return values.groupby(clusters).transform("max")

    outranked = contending & (authority < highest(authority.where(contending)))
    overruled = outranked & (verdicts != "keep")
    boxes = dataset.select(clusters.notna() & ~overruled).boxes
    counts = pd.crosstab(boxes["file"], boxes["label"]).reindex(images["file"], fill_value=0).set_axis(images.index)
    is_short = (counts < counts.groupby(clusters).transform("max")).any(axis=1)
    totals = counts.sum(axis=1)
    is_short |= disagreeing & (totals <= highest(totals.where(contending & ~overruled & ~disagreeing)))
    is_last_word = images["answered"] & (images["answer"] == highest(images["answer"].where(verdicts != "reject")))
    is_last_word &= ~(images["reason"] == NEW_BOXES).groupby(clusters).transform("any").fillna(False).astype(bool)
    winners = images["file"].where(contending & ~outranked).groupby(clusters).transform("first")
    dataset = dataset.assign(
        status=images["status"].mask(contending & ~overruled & ~is_last_word & is_short, "uncertain"),
        twin=images["twin"].mask(overruled, winners),
    )
    return _reject(dataset, overruled, "overruled_copy")


def _reject(dataset: Dataset, rejected: pd.Series, reason: Any) -> Dataset:
    images = dataset.images
    return dataset.assign(
        status=images["status"].mask(rejected, "rejected"), reason=images["reason"].mask(rejected, reason)
    )


def _counts(dataset: Dataset) -> dict[str, Any]:
    images, is_usable = dataset.images, dataset.is_usable
    kept, labels = images["status"] != "rejected", dataset.boxes["label"]
    is_settled = dataset.boxes["file"].isin(images["file"][is_usable])
    return {
        "images": images["status"].value_counts().to_dict(),
        "boxes_read": labels.value_counts().to_dict(),
        "boxes_settled": labels[is_settled].value_counts().to_dict(),
        "boxes_unsettled": labels[~is_settled & dataset.boxes["file"].isin(images["file"][kept])]
        .value_counts()
        .to_dict(),
        "dropped": images["reason"][~kept].value_counts().to_dict(),
        "waiting": int((kept & ~is_usable).sum()),
        "usable": int(is_usable.sum()),
        "held": images["file"][images["reason"] == HELD].tolist(),
    }


def _summary(project: Project, dataset: Dataset) -> dict[str, Any]:
    images = dataset.images
    files = set(images["file"].tolist())
    skipped = Counter(
        f.kind for f in dataset.findings if f.file and f.file not in files and f.kind not in _COST_NO_IMAGE
    )
    return {
        "classes": dataset.classes,
        **_counts(dataset),
        "failed": dict(skipped.most_common()),
        "negative_folders": count_by_folder(
            images["file"][images["vouched"] & dataset.is_usable & (images["status"] == "negative")]
        ),
        "not_negative": count_by_folder(
            pd.Series([f.file for f in dataset.findings if f.kind == "not_negative" and f.file])
        ),
        "notes": [f.message for f in dataset.findings if f.kind == "not_negative" and not f.file],
        "vouched_classes": {
            source.key: vouched_classes(project, source, class_map(project, source))
            for source in project.sources
            if source.settings.negative
        },
        "digest": members.labels_digest(dataset.usable(), "file", "source", "split", "group", "siblings"),
    }
