"""Which images no release may hold: those of a source with `publish: false`, and every copy of one."""

import math
from pathlib import Path

import pandas as pd

from gunset.core.commands import as_typed
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.store.catalogue import Step
from gunset.store.decisions import last_decision, load_marks
from gunset.store.files import stored_path
from gunset.workspace.keys import has_changed, local_paths, origin_of, source_stamp
from gunset.workspace.opening import NamedSource, Project

PRIVATE, RESEMBLES_PRIVATE = "private", "resembles_private"
# The record of the look-alikes that `publish` has named, each with the last decision before it did.
LISTED = "listed"


def find_withheld(project: Project, dataset: Dataset) -> pd.Series:
    """Return why each image of a split is withheld, or None. The private sources of every dataset count."""
    images, sources = dataset.images, _private_sources(project)
    reasons = pd.Series([None] * len(images), dtype=object)
    if not sources:
        return reasons
    sql = "SELECT sha256, identity, url FROM sightings JOIN identities USING (sha256) WHERE source_key = ? AND present"
    sightings = [row for source in sources for row in project.catalogue.query(sql, source.key)]
    is_private = images["identity"].isin({row[1] for row in sightings}) | images["url"].isin(
        {row[2] for row in sightings} - {None}
    )
    is_private |= _from_private_folders(
        project, images, [path.resolve() for each in sources for path in local_paths(project, each)]
    )
    reasons[is_private := images["siblings"].isin(images["siblings"][is_private])] = PRIVATE

    from gunset.curation.duplicates.lookup import find_relatives
    from gunset.curation.duplicates.relations import Relation

    public = images[~is_private & images["split"].notna()]
    private = {row[0] for row in sightings} | set(images["sha256"][is_private])
    paths = {sha256: stored_path(project.catalogue.files_folder, sha256) for sha256 in private}
    relatives = find_relatives(dict(zip(public["sha256"], public["path"], strict=True)), paths, project.catalogue)
    # A mark from before the user was told of the likeness was about something else.
    listed, marks = project.result(LISTED), load_marks(project.catalogue, project.name)
    kept = {key for key, mark in marks.items() if mark.verdict == "keep" and mark.decision > listed.get(key, math.inf)}
    reasons[images["sha256"].isin({sha256 for sha256, _ in relatives}) & ~images["identity"].isin(kept)] = (
        RESEMBLES_PRIVATE
    )
    copies = images["sha256"].isin(
        {sha256 for (sha256, _), verdict in relatives.items() if verdict.relation >= Relation.ALIKE}
    )
    return reasons.mask(is_private | images["siblings"].isin(images["siblings"][copies]), PRIVATE)


def note_listed(project: Project, identities: pd.Series) -> None:
    since = last_decision(project.catalogue)
    if len(identities):
        project.catalogue.record_step(
            project.name, LISTED, Step("", dict.fromkeys(identities, since) | project.result(LISTED))
        )


def _private_sources(project: Project) -> list[NamedSource]:
    found = []
    for name in project.file.config.datasets:
        other = Project(name, project.file, project.catalogue)
        for source in (source for source in other.sources if not source.settings.publish):
            if source_stamp(other, source) is None or has_changed(other, source):
                raise GunsetError(
                    f"The private source {source.name} of {name} has images that gunset has not seen, and so cannot "
                    f"keep out of a release; run 'gunset build {as_typed(name)} --until gather' first."
                )
            found.append(source)
    return found


def _from_private_folders(project: Project, images: pd.DataFrame, private: list[Path]) -> pd.Series:
    """Two sources can take different frames from one video, so it also counts where an image came from."""
    sources, found = {source.name: source for source in project.sources}, set()
    for name, video in images[["source", "video"]].dropna().drop_duplicates().to_numpy():
        if (
            (path := origin_of(project, sources[name], video))
            and path.is_file()
            and any(map(path.is_relative_to, private))
        ):
            found.add((name, video))
    return pd.Series([pair in found for pair in zip(images["source"], images["video"], strict=True)], dtype=bool)
