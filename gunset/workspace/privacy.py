"""Which images no release may hold: those of a source with `publish: false`, and every copy of one."""

import json
import math
from pathlib import Path

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError, as_typed
from gunset.store.catalogue import AMONG, Step
from gunset.store.decisions import last_decision, load_marks
from gunset.store.files import stored_path
from gunset.workspace.project import NamedSource, Project
from gunset.workspace.steps.gather import note_privacy
from gunset.workspace.steps.keys import has_changed, local_paths, origin_of, source_stamp

PRIVATE, RESEMBLES_PRIVATE = "private", "resembles_private"
# The record of the look-alikes that `publish` has named, each with the last decision before it did.
LISTED = "listed"


def find_withheld(project: Project, dataset: Dataset) -> pd.Series:
    """Return why each image of a split is withheld, or None. The private sources of every dataset count."""
    images, sources = dataset.images, _private_sources(project)
    note_privacy(project)
    sql = f"""SELECT sha256, identity, url, present, key FROM sightings JOIN identities USING (sha256)
        JOIN sources ON key = source_key WHERE (private OR key {AMONG})
        AND sha256 NOT IN (SELECT sha256 FROM tombstones)"""
    keys = [source.key for source in sources]
    source_images = pd.DataFrame(
        project.catalogue.query(sql, json.dumps(keys)), columns=["sha256", "identity", "url", "present", "key"]
    )
    reasons = pd.Series([None] * len(images), dtype=object)
    if source_images.empty:
        return reasons
    is_current = source_images["key"].isin(keys) & (source_images["present"] == 1)
    folders = [path.resolve() for source in sources for path in local_paths(project, source)]
    copies, lookalikes = _related(
        project, images, source_images[is_current], _from_private_folders(project, images, folders)
    )
    # Deleting a private file, or its source, is no word that its copies may go out. An explicit `publish: true` is.
    cleared = images["source"].isin([s.name for s in project.sources if "publish" in s.settings.model_fields_set])
    former = source_images[~is_current & ~source_images["identity"].isin(source_images["identity"][is_current])]
    for related in _related(project, images, former, pd.Series(False, images.index)):
        lookalikes |= related & ~cleared
    # A mark from before the user was told of the likeness was about something else.
    listed, marks = project.result(LISTED), load_marks(project.catalogue, project.name)
    kept = {key for key, mark in marks.items() if mark.verdict == "keep" and mark.decision > listed.get(key, math.inf)}
    return reasons.mask(lookalikes & ~images["identity"].isin(kept), RESEMBLES_PRIVATE).mask(copies, PRIVATE)


def _related(
    project: Project, images: pd.DataFrame, private: pd.DataFrame, known: pd.Series
) -> tuple[pd.Series, pd.Series]:
    """Return which images are copies of the private ones or of those `known` to be, and which are like them at all."""
    from gunset.curation.duplicates.lookup import find_relatives
    from gunset.curation.duplicates.verify import Relation

    def with_siblings(chosen: pd.Series) -> pd.Series:
        return images["siblings"].isin(images["siblings"][chosen])

    same = with_siblings(
        known | images["identity"].isin(private["identity"]) | images["url"].isin(private["url"].dropna())
    )
    public, folder = images[~same & images["split"].notna()], project.catalogue.files_folder
    wanted = {sha256: stored_path(folder, sha256) for sha256 in (*private["sha256"], *images["sha256"][same])}
    relatives = find_relatives(dict(zip(public["sha256"], public["path"], strict=True)), wanted, project.catalogue)
    copies = {sha256 for (sha256, _), verdict in relatives.items() if verdict.relation >= Relation.ALIKE}
    return same | with_siblings(images["sha256"].isin(copies)), images["sha256"].isin({pair[0] for pair in relatives})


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
