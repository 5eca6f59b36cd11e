"""Keeping what was taken down from being gathered again, and holding what resembles it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from gunset.core.checksums import digest, file_sha256
from gunset.core.content import file_checksums
from gunset.core.dataset import Dataset
from gunset.core.executor import map_items
from gunset.core.findings import Finding
from gunset.core.fingerprint import fingerprint
from gunset.core.images import UnreadableImage
from gunset.curation.duplicates.traces import match_traces, take_trace
from gunset.store.catalogue import Catalogue
from gunset.store.files import stored_path
from gunset.store.identities import fill_contents
from gunset.store.tombstones import Tombstone, hold, leave_tombstones, load_tombstones
from gunset.workspace.config import ImportSource
from gunset.workspace.project import NamedSource, Project
from gunset.workspace.steps.keys import origin_of

_FORMAT_1_BITS = 6  # How far a resized or re-encoded copy moves a fingerprint.


def without_removed(project: Project, source: NamedSource, dataset: Dataset) -> Dataset:
    """Return the dataset less the removed images and videos' frames, and hold the newcomers that resemble them.

    Without its pixels, a copy of a removed image cannot be told from a later frame of its camera. So only the image
    itself is dropped, whatever its metadata.
    """
    catalogue, images = project.catalogue, dataset.images
    fill_contents(catalogue)
    stored = dict(catalogue.query("SELECT sha256, content FROM files"))
    sums = pd.DataFrame({"sha256": images["sha256"], "content": images["sha256"].map(stored)}, dtype=object)
    if (is_new := sums["content"].isna()).any():
        found = map_items(file_checksums, images["path"][is_new].tolist(), "Checking takedowns")
        sums[is_new] = [pair or (None, None) for pair in found]
    paths = dict(zip(sums["sha256"], images["path"], strict=True))
    tombstones = _with_traces(catalogue, paths, dict(sums.to_numpy().tolist()))
    contents = {each.content for each in tombstones.values()} - {None}
    blocked = sums["sha256"].isin(tombstones.keys()) | sums["content"].isin(contents)
    blocked |= _of_removed_videos(project, source, images)

    newcomers = sums["sha256"][~blocked & ~sums["content"].isin(set(stored.values()))]
    hold(catalogue, find_lookalikes(catalogue, {sha256: paths[sha256] for sha256 in newcomers}, tombstones).items())
    for path in images["path"][blocked] if not isinstance(source.settings, ImportSource) else ():
        Path(path).unlink(missing_ok=True)
    findings = [Finding("taken_down", file, "was removed") for file in images["file"][blocked]]
    return dataset.select(~blocked).noting(findings)


def find_lookalikes(
    catalogue: Catalogue, paths: Mapping[str, str], tombstones: Mapping[str, Tombstone]
) -> dict[str, str]:
    """Take paths by checksum, and return the removed image that each resembles, for those that resemble one."""
    found = match_traces(paths, {key: each.trace for key, each in tombstones.items() if each.trace}, catalogue)
    old = {key: int(each.fingerprint, 16) for key, each in tombstones.items() if each.fingerprint and not each.trace}
    if old:
        keys, known = list(old), np.array(list(old.values()), np.uint64)
        values = map_items(_fingerprint, list(paths.values()), "Checking takedowns")
        for sha256, value in zip(paths, values, strict=True):
            if value is not None and (bits := np.bitwise_count(known ^ np.uint64(value))).min() <= _FORMAT_1_BITS:
                found[sha256] = keys[bits.argmin()]
    return found


def stored_paths(catalogue: Catalogue) -> dict[str, str]:
    sql = "SELECT sha256 FROM files WHERE sha256 NOT IN (SELECT sha256 FROM tombstones)"
    return {sha256: stored_path(catalogue.files_folder, sha256) for (sha256,) in catalogue.query(sql)}


def video_key(url: str) -> str:
    return digest("video", url)


def _with_traces(catalogue: Catalogue, paths: Mapping[str, str], contents: Mapping[str, str]) -> dict[str, Tombstone]:
    """Return the tombstones, having completed those of format 1 whose images the source still holds."""
    tombstones = load_tombstones(catalogue)
    lacking = [sha256 for sha256, each in tombstones.items() if not each.content and sha256 in paths]
    if completed := {sha256: Tombstone(contents[sha256], take_trace(paths[sha256])) for sha256 in lacking}:
        lookalikes = find_lookalikes(catalogue, stored_paths(catalogue), completed)
        with catalogue.transaction():
            leave_tombstones(catalogue, completed)
            hold(catalogue, lookalikes.items())
    return tombstones | completed


def _of_removed_videos(project: Project, source: NamedSource, images: pd.DataFrame) -> pd.Series:
    sizes = dict(project.catalogue.query("SELECT key, size_bytes FROM removed_videos"))
    removed = set()
    for video, url in images[["video", "url"]].dropna(subset="video").drop_duplicates().to_numpy() if sizes else ():
        if url:
            key = video_key(url)
        elif (path := origin_of(project, source, video)) and path.is_file() and path.stat().st_size in sizes.values():
            key = file_sha256(path)
        else:
            continue
        if key in sizes:
            removed.add(video)
    return images["video"].isin(removed)


def _fingerprint(path: str) -> int | None:
    try:
        return int(fingerprint(path), 16)
    except UnreadableImage:
        return None
