"""`gunset export` and `gunset.load`: the data as it stands, for private use."""

from dataclasses import replace

from gunset.core.dataset import IMAGE_COLUMNS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.file_names import stem_of
from gunset.core.files import PathLike, user_path
from gunset.core.findings import Finding, Findings
from gunset.store.decisions import last_decision, load_marks
from gunset.store.tombstones import still_held
from gunset.workspace.current import load_current, require_free_place, with_tags
from gunset.workspace.exports import with_export_record, write_export
from gunset.workspace.project import Project, open_project
from gunset.workspace.steps.keys import changed_sources, has_current_members, local_paths

ID_LENGTH = 16


def load(name: str, workspace: PathLike | None = None) -> Dataset:
    """Return a workspace's dataset as its last build and later marks and labels left it, in its latest split."""
    with open_project(name, workspace, writing=False) as project:
        dataset, last, stale = _current(project, "stale")
        sources = [path for source in project.sources for path in local_paths(project, source)]
    reasons = dataset.images[["file", "reason"]].dropna().itertuples(index=False)
    findings = [
        *stale,
        *(Finding(reason, file, f"was dropped or is held back, as {reason}") for file, reason in reasons),
    ]
    declared = replace(dataset, images=dataset.images[list(IMAGE_COLUMNS)], findings=findings, format="yolo")
    return with_export_record(declared, last).read_from(name, project.store, *sources)


def _current(project: Project, kind: str) -> tuple[Dataset, int, list[Finding]]:
    """Return the dataset, the last decision that it reflects, and a finding of this kind if a build is due."""
    dataset, catalogue = load_current(project), project.catalogue
    # A takedown holds at once, even where the next build cannot run yet.
    held = dataset.images["identity"].isin(still_held(catalogue, marks := load_marks(catalogue, project.name)))
    is_stale = not has_current_members(project) or bool(changed_sources(project))
    stale = [Finding(kind, "", "Its sources or settings have changed since the build that this is of")] * is_stale
    return with_tags(dataset, marks).select(~held), last_decision(catalogue), stale


def export(
    name: str,
    out: PathLike,
    *,
    to: str = "yolo",
    waiting: bool = False,
    workspace: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Findings:
    """Write the usable images or, with `waiting`, those that wait for labels. Return what was left out."""
    with using_workers(workers, scheduler), open_project(name, workspace, writing=False) as project:
        require_free_place(project, user_path(out))
        dataset, last, stale = _current(project, "not_written")
    images = dataset.images
    waits = ~dataset.is_usable & (images["status"] != "rejected")
    if waiting:
        if not waits.any():
            raise GunsetError(f"No image of {name} waits for labels; leave out --waiting.")
        dataset = dataset.select(waits)
        # The checksum in each name brings labels back to their image, whatever a labelling tool does to its bytes.
        files, checksums = dataset.images["file"], dataset.images["sha256"]
        repeats = checksums.groupby(checksums).cumcount()  # Two sources can hold one image under one name.
        names = {
            file: f"{stem_of(file)[:100]}{f'-{repeat + 1}' if repeat else ''}.{sha256[:ID_LENGTH]}.jpg"
            for file, sha256, repeat in zip(files, checksums, repeats, strict=True)
        }
        return Findings(write_export(project, dataset.renamed(names), user_path(out), to, last) + stale)
    ready = images["split"].notna() if images["split"].notna().any() else dataset.is_usable
    if not ready.any():
        raise GunsetError(f"No image of {name} is labelled yet; add --waiting to export those that wait for labels.")
    left_out = {"wait for labels": waits.sum(), "are in no split": (dataset.is_usable & ~ready).sum()}
    notes = [Finding("not_written", "", f"{n:,} images {why} and are left out") for why, n in left_out.items() if n]
    return Findings(write_export(project, dataset.select(ready), user_path(out), to, last) + notes + stale)
