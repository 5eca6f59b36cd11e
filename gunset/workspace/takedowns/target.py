"""What a takedown is of: the files that its target means, their copies, and what only resembles them."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gunset.core.cache import read_through
from gunset.core.checksums import file_sha256
from gunset.core.content import file_checksums
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.files import user_path
from gunset.curation.duplicates import find_duplicates
from gunset.curation.duplicates.lookup import find_relatives
from gunset.curation.duplicates.verify import Relation
from gunset.store.catalogue import Catalogue
from gunset.store.files import stored_path
from gunset.store.identities import files_of_same_images, load_frames
from gunset.workspace.project import Project
from gunset.workspace.steps.keys import origin_of
from gunset.workspace.takedowns.blocklist import stored_paths, video_key


class Target(NamedTuple):
    """`paths` are by checksum. `videos` holds the size of each video that is meant whole, if known, by its key."""

    paths: dict[str, str]
    videos: dict[str, int | None]


class _Video(NamedTuple):
    """`path` is where it lies or lay, if it is the user's own."""

    source_key: str
    name: str
    path: Path | None

    @property
    def size(self) -> int | None:
        return self.path.stat().st_size if self.path and self.path.is_file() else None


def find_target(projects: list[Project], catalogue: Catalogue, target: str) -> Target:
    """Take a file, a URL, or the name of an image or a video, whole or the end of it."""
    videos, path, name = _videos(projects, catalogue), user_path(target), target.replace("\\", "/")
    if os.path.isfile(path):  # Unlike Path's, this takes a URL of any length.
        checksum, size = file_sha256(path), path.stat().st_size
        same = [video for video in videos if video.path and video.size == size and file_sha256(video.path) == checksum]
        # Frames that were imported, or whose video has moved, know it only by its name.
        same += [
            video for video in videos if not video.size and f"/{path.resolve().as_posix()}".endswith(f"/{video.name}")
        ]
        if not same:
            return Target({checksum: str(path)}, {})
        whole = _frames_of(catalogue, same)
        return whole._replace(videos=whole.videos | {checksum: size})

    source, _, rest = name.partition("/")
    sources = [each for project in projects for each in project.sources]
    key, names = next((each.key for each in sources if each.name == source), None), {s.key: s.name for s in sources}
    sql = "SELECT DISTINCT sha256, video FROM sightings WHERE url = ? OR (source_key = ? AND file = ?)"
    if found := catalogue.query(sql, target, key, rest):
        is_a_videos_url = "://" in target and any(video for _, video in found)
        return Target(_stored(catalogue, found), {video_key(target): None} if is_a_videos_url else {})
    if named := [video for video in videos if video[:2] == (key, rest) or video.path == Path(os.path.realpath(path))]:
        return _frames_of(catalogue, named)

    named = [video for video in videos if f"/{video.name}".endswith(f"/{name}")]
    sql = "SELECT sha256, source_key, min(file) FROM sightings WHERE substr('/' || file, -?) = ? GROUP BY sha256"
    found = catalogue.query(sql, len(name) + 1, f"/{name}")
    frames = load_frames(catalogue, [row[0] for row in found])
    rivals = {frames[sha256].identity: f"{names.get(key, '')}/{file}" for sha256, key, file in found}
    rivals |= {str(video.path or video): f"{names.get(video.source_key, '')}/{video.name}" for video in named}
    if len(rivals) > 1:
        raise GunsetError(f"{target} could be {' or '.join([*rivals.values()][:2])}; give the whole name.")
    return _frames_of(catalogue, named) if named else Target(_stored(catalogue, found), {})


def _videos(projects: list[Project], catalogue: Catalogue) -> list[_Video]:
    sources = {source.key: (project, source) for project in projects for source in project.sources}
    rows = catalogue.query("SELECT DISTINCT source_key, video FROM sightings WHERE video IS NOT NULL")
    return [_Video(key, name, origin_of(*sources[key], name) if key in sources else None) for key, name in rows]


def _frames_of(catalogue: Catalogue, videos: list[_Video]) -> Target:
    sql = "SELECT sha256, url FROM sightings WHERE source_key = ? AND video = ?"
    frames = [row for video in videos for row in catalogue.query(sql, video.source_key, video.name)]
    own = {file_sha256(video.path): video.size for video in videos if video.path and video.size}
    return Target(_stored(catalogue, frames), own | {video_key(url): None for _, url in frames if url})


def _stored(catalogue: Catalogue, rows: Iterable[Sequence[str]]) -> dict[str, str]:
    return {row[0]: stored_path(catalogue.files_folder, row[0]) for row in rows}


def with_copies(catalogue: Catalogue, paths: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the paths of the images and their copies, and for each image that only resembles one, which.

    The whole store is searched, since a copy may be rejected, in another dataset, or in none any longer.
    """
    if not paths:
        return {}, {}
    everything, contents = (
        stored_paths(catalogue) | paths,
        [pair[1] for pair in map(file_checksums, paths.values()) if pair],
    )
    images = Dataset.from_rows({"file": sha256, "sha256": sha256, "path": path} for sha256, path in everything.items())

    def with_siblings(checksums: Collection[str]) -> dict[str, str]:
        same = {*checksums, *files_of_same_images(catalogue, checksums, contents)} & everything.keys()
        sets = {siblings[sha256] for sha256 in same}
        return {sha256: path for sha256, path in everything.items() if siblings[sha256] in sets}

    with read_through(catalogue) as cache:  # No view may be kept of a file that was only shown to it.
        siblings = dict(find_duplicates(images, cache=cache).table[["file", "siblings"]].to_numpy().tolist())
        doomed = with_siblings(paths)
        relatives = find_relatives({key: path for key, path in everything.items() if key not in doomed}, doomed, cache)
    copies = (sha256 for (sha256, _), verdict in relatives.items() if verdict.relation >= Relation.TURNED)
    doomed = with_siblings({*doomed, *copies})
    return doomed, {sha256: removed for sha256, removed in relatives if sha256 not in doomed}
