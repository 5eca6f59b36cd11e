"""A dataset as it stands: its memberships, with the latest version's splits."""

from collections.abc import Mapping
from pathlib import Path

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.files import require_new_folder, require_outside
from gunset.core.findings import Finding
from gunset.core.labels import join_names, split_names
from gunset.curation.leaks import find_leaked, find_partners
from gunset.store import members
from gunset.store.decisions import Mark, load_marks
from gunset.store.identities import files_of_identities
from gunset.workspace.labels.stored_sets import covered_classes
from gunset.workspace.project import Project
from gunset.workspace.steps.keys import local_paths

DROPPED, WAITING = "dropped", "waiting"


def load_curated(project: Project) -> Dataset:
    if not (curated := project.result("curate")):
        raise GunsetError(f"{project.name} has not been built yet; run 'gunset build {project.name}' first.")
    return members.load_members(project.catalogue, project.name, curated["classes"])


def load_current(project: Project, curated: Dataset | None = None, files: list[str] | None = None) -> Dataset:
    """`curated` is what `load_curated` would give, if the caller already has it, or those `files` of it."""
    dataset = load_curated(project) if curated is None else curated
    images = dataset.images
    frozen = members.latest_places(project.catalogue, project.name, files).set_index("file")
    placed = frozen.reindex(images["file"]).reset_index(drop=True)
    same = placed["identity"] == images["identity"]
    return dataset.assign(
        split=placed["split"].where(same & dataset.is_usable), group=placed["group"].where(same, images["group"])
    )


def load_with_findings(project: Project, part: Dataset | None = None) -> Dataset:
    """Return the current dataset, or a curated part of it, with the tags and findings that a filter can ask for."""
    files = None if part is None else part.images["file"].tolist()
    catalogue, name, dataset = project.catalogue, project.name, load_current(project, part, files)
    checksums = None if files is None else files_of_identities(catalogue, dataset.images["identity"].tolist())
    marks = load_marks(catalogue, name, checksums)
    findings = [finding for step in ("curate", "split") for finding in catalogue.findings(name, step, files)]
    rejected = set(dataset.images["file"][dataset.images["status"] == "rejected"].tolist())
    findings = [each for each in findings if each.kind != "labels_disagree" or each.file not in rejected]
    if files is None and project.result("split").get("leaked"):
        table = dataset.images.assign(cluster=None, series=dataset.images["video"], side=dataset.images["split"])
        findings += [Finding("leak", file, message) for file, _, message in find_partners(table, find_leaked(table))]
    return with_tags(dataset, marks).noting(findings + _why_unused(dataset, marks))


def with_tags(dataset: Dataset, marks: Mapping[str, Mark]) -> Dataset:
    """Add the tags that were marked to the sources' own. They are in no version, so no release gets them."""
    if not (marked := {identity: mark.tags for identity, mark in marks.items() if mark.tags}):
        return dataset
    rows = zip(dataset.images["tags"].tolist(), dataset.images["identity"].tolist(), strict=True)
    return dataset.assign(
        tags=[
            join_names(dict.fromkeys([*split_names(own), *marked.get(identity, ())])) or None for own, identity in rows
        ]
    )


def _why_unused(dataset: Dataset, marks: Mapping[str, Mark]) -> list[Finding]:
    unused, findings = dataset.select(~dataset.is_usable), []
    columns = (unused.images[name].tolist() for name in ("file", "identity", "status", "reason", "twin"))
    for file, identity, status, reason, kept_copy, covered in zip(*columns, covered_classes(unused), strict=True):
        if status == "uncertain":
            message = "has labels that are in doubt"
        elif status != "rejected":
            message = f"waits for boxes of {', '.join(name for name in dataset.classes if name not in covered)}"
        elif reason == "marked":
            message = f"was rejected: {marks.get(identity, Mark()).reason or 'no reason was given'}"
        elif reason in ("copy", "overruled_copy"):
            message = f"is a copy of {kept_copy}" + ", whose labels overrule its own" * (reason != "copy")
        else:
            message = f"was dropped as {reason.replace('_', ' ')}"
        findings.append(Finding(DROPPED if status == "rejected" else WAITING, file, message))
    return findings


def require_free_place(project: Project, out: Path) -> None:
    """Refuse a folder that has contents, or that the next build would read back in as part of a source."""
    require_new_folder(out)
    for source in project.sources:
        for path in local_paths(project, source):
            require_outside(out, path)
