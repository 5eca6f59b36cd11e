"""`gunset remove`: a takedown."""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gunset.baselines.user_cache import UserCache
from gunset.core.cache import Cache, read_through
from gunset.core.checksums import file_sha256
from gunset.core.content import file_checksums
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.core.files import PathLike, user_path
from gunset.core.pictures import PICTURE_SUFFIXES
from gunset.curation.duplicates import find_duplicates
from gunset.curation.duplicates.lookup import find_relatives
from gunset.curation.duplicates.relations import Relation
from gunset.curation.duplicates.traces import take_trace
from gunset.store.backup import SET_ASIDE
from gunset.store.catalogue import Catalogue
from gunset.store.files import stored_path
from gunset.store.identities import files_of_same_images, fill_contents, load_frames
from gunset.store.releases import holders
from gunset.store.tombstones import Tombstone, erase_freed_space, hold, leave_tombstones
from gunset.workspace.blocklist import stored_paths, video_key
from gunset.workspace.build import bring_up_to_date
from gunset.workspace.config import ImportSource
from gunset.workspace.exports import exports_holding
from gunset.workspace.keys import origin_of
from gunset.workspace.opening import STORE_NAME, Project, open_workspace


class Removal(NamedTuple):
    """`pictures` go from the workspace. `elsewhere` names what still holds them, and is not gunset's to erase.

    The images that only resemble them are `held` out of every dataset, until the user keeps or removes them.
    """

    pictures: list[str]
    elsewhere: list[str]
    done: bool = False
    held: Sequence[str] = ()


class _Target(NamedTuple):
    """`paths` are by checksum. `videos` holds the size of each video that is meant whole, if known, by its key."""

    paths: dict[str, str]
    videos: dict[str, int | None]


def remove(
    target: PathLike, *, yes: bool | Callable[[Removal], bool] = False, workspace: PathLike | None = None
) -> Removal:
    """Erase an image or a video's frames, given by name, path or URL, and their copies from every dataset.

    Without `yes`, only say what would go. `yes` can also be a function, which is shown the plan and decides.
    """
    with open_workspace(workspace, writing=True) as (file, catalogue):
        projects = [Project(name, file, catalogue) for name in file.config.datasets]
        fill_contents(catalogue)
        meant = _find(projects, catalogue, os.fspath(target))
        with read_through(catalogue) as cache:  # No view may be kept of a file that was only shown to it.
            paths, lookalikes = _with_copies(catalogue, meant.paths, cache)
        held, names = holders(catalogue, paths), {source.key: source.name for p in projects for source in p.sources}

        def named(sightings: list[tuple]) -> list[str]:
            return [f"{names.get(key, 'a former source')}/{name}" for key, name, _, _ in sightings]

        resembling = named(holders(catalogue, lookalikes)["sightings"])
        if not held["sightings"] and not resembling:
            raise GunsetError(f"Neither {target} nor a copy of it is in this workspace; give its name or its URL.")
        plan = Removal(named(held["sightings"]), _elsewhere(projects, held, list(paths)), held=resembling)
        if not (yes(plan) if callable(yes) else yes):
            return plan

        tombstones = dict(zip(paths, map_items(_tombstone, list(paths.values()), "Leaving tombstones"), strict=True))
        with catalogue.transaction():
            leave_tombstones(catalogue, tombstones)
            hold(catalogue, lookalikes.items())
            catalogue.insert("removed_videos", ("key", "size_bytes"), meant.videos.items(), "ON CONFLICT DO NOTHING")
        erase_freed_space(catalogue)
        UserCache().forget(paths)
        _erase(file.path.parent, catalogue, list(load_frames(catalogue, paths)), _untouched_reports(projects, held))
        for project in projects:
            with suppress(GunsetError):  # Its next build says what is wrong.
                bring_up_to_date(project)
        return plan._replace(done=True)


def _find(projects: list[Project], catalogue: Catalogue, target: str) -> _Target:
    sources = {source.key: (project, source) for project in projects for source in project.sources}
    keys = {source.name: key for key, (_, source) in sources.items()}
    source, _, rest = (name := target.replace("\\", "/")).partition("/")
    videos = {
        (key, video): origin_of(*sources[key], video) if key in sources and not url else None
        for key, video, url in catalogue.query(
            "SELECT DISTINCT source_key, video, url FROM sightings WHERE video NOT NULL"
        )
    }
    on_disk = {video: path for video, path in videos.items() if path and path.is_file()}
    found: list[tuple] = []
    if os.path.isfile(path := user_path(target)):  # Unlike Path's, this takes a URL of any length.
        checksum, size = file_sha256(path), path.stat().st_size
        meant = [video for video, own in on_disk.items() if own.stat().st_size == size and file_sha256(own) == checksum]
        if not meant:
            return _Target({checksum: str(path)}, {})
    else:
        sql = "SELECT DISTINCT sha256, video FROM sightings WHERE url = ? OR (source_key = ? AND file = ?)"
        if found := catalogue.query(sql, target, keys.get(source), rest):
            is_a_videos_url = "://" in target and any(video for _, video in found)
            return _Target(_stored(catalogue, found), {video_key(target): None} if is_a_videos_url else {})
        meant = [
            (key, video)
            for key, video in videos
            if (key, video) == (keys.get(source), rest) or videos[key, video] == path.resolve()
        ]
        meant = meant or [(key, video) for key, video in videos if f"/{video}".endswith(f"/{name}")]
        sql = "SELECT sha256, min(file) FROM sightings WHERE substr('/' || file, -?) = ? GROUP BY sha256"
        found = [] if meant else catalogue.query(sql, len(name) + 1, f"/{name}")
        frames = load_frames(catalogue, [sha256 for sha256, _ in found])
        rivals = {frames[sha256].identity: file for sha256, file in found} or {
            str(videos[each] or each): each[1] for each in meant
        }
        if len(rivals) > 1:
            raise GunsetError(
                f"{target} could be {' or '.join(list(rivals.values())[:2])}; start it with its source's name."
            )
    for video in meant:
        found += catalogue.query("SELECT sha256 FROM sightings WHERE source_key = ? AND video = ?", *video)
    sizes: dict[str, int | None] = {file_sha256(on_disk[v]): on_disk[v].stat().st_size for v in meant if v in on_disk}
    return _Target(_stored(catalogue, found), sizes)


def _stored(catalogue: Catalogue, rows: Iterable[Sequence[str]]) -> dict[str, str]:
    return {row[0]: stored_path(catalogue.files_folder, row[0]) for row in rows}


def _with_copies(catalogue: Catalogue, paths: dict[str, str], cache: Cache) -> tuple[dict[str, str], dict[str, str]]:
    """Return the paths of the images and their copies, and for each image that only resembles one, which.

    The whole store is searched, since a copy may be rejected, in another dataset, or in none any longer.
    """
    everything = stored_paths(catalogue) | paths
    rows = [{"file": sha256, "sha256": sha256, "path": path} for sha256, path in everything.items()]
    siblings = (
        find_duplicates(Dataset.from_rows(rows), cache=cache).table.set_index("file")["siblings"] if paths else {}
    )

    def with_siblings(checksums: Collection[str]) -> dict[str, str]:
        contents = [pair[1] for sha256 in checksums if sha256 in paths and (pair := file_checksums(paths[sha256]))]
        same = {*checksums, *files_of_same_images(catalogue, checksums, contents)} & everything.keys()
        sets = {siblings[sha256] for sha256 in same}
        return {sha256: path for sha256, path in everything.items() if sets and siblings[sha256] in sets}

    doomed = with_siblings(paths)
    relatives = find_relatives(
        {sha256: path for sha256, path in everything.items() if sha256 not in doomed}, doomed, cache
    )
    doomed = with_siblings(
        {*doomed, *(pair[0] for pair, verdict in relatives.items() if verdict.relation >= Relation.TURNED)}
    )
    return doomed, {sha256: removed for sha256, removed in relatives if sha256 not in doomed}


def _tombstone(path: str) -> Tombstone:
    checksums = file_checksums(path)
    return Tombstone(checksums[1] if checksums else None, take_trace(path))


def _elsewhere(projects: list[Project], held: dict[str, list[tuple]], checksums: list[str]) -> list[str]:
    root, sources = projects[0].root, {source.key: source for project in projects for source in project.sources}
    places = [f"release {number} of {name}, written to {folder}" for name, number, folder in held["releases"]]
    places += [f"the export in {folder}" for folder in exports_holding(root / STORE_NAME, checksums)]
    places += [f"the Label Studio batch '{batch}' of {name}, on {server}" for name, batch, server in held["batches"]]
    learnt = {(name, version) for name, version, split in held["versions"] if split != "test"}
    for name, version, folder in projects[0].catalogue.query("SELECT dataset, version, folder FROM runs ORDER BY 3"):
        if (name, version) in learnt:
            places.append(f"the model in {root / folder}, which learnt from it")
    for key, name, url, video in held["sightings"]:
        settings = sources[key].settings if key in sources else None
        if isinstance(settings, ImportSource) or (video and not url):
            places.append(f"your own file {video or name}, in {settings.location if settings else 'a former source'}")
        elif video and (kept := root / STORE_NAME / "gathered" / key / "videos").is_dir():
            places.append(f"the kept video of {url}, in {kept}")
    return list(dict.fromkeys(places))


def _untouched_reports(projects: list[Project], held: dict[str, list[tuple]]) -> set[Path]:
    """Return the reports that cannot show the pictures. Any dataset may once have had a former source."""
    keys, holding = {row[0] for row in held["sightings"]}, {row[0] for row in held["datasets"] + held["versions"]}
    own = {project.name: {source.key for source in project.sources} for project in projects}
    if keys - set().union(*own.values()):
        return set()
    return {p.report_path for p in projects if p.name not in holding and not keys & own[p.name]}


def _erase(root: Path, catalogue: Catalogue, checksums: list[str], spared: set[Path]) -> None:
    """The stored file goes last, so that `verify` notices a removal that was cut short."""
    store, stored = root / STORE_NAME, [Path(stored_path(catalogue.files_folder, sha256)) for sha256 in checksums]
    sizes = {path.stat().st_size for path in stored if path.exists()}
    for folder in store.glob("runs/*/data"):
        shutil.rmtree(folder)
    pages = set(root.glob("reports/*.html")) - spared
    doomed = [page for page in pages if b"<footer>Made by gunset" in page.read_bytes()]
    # What a killed command or a repair has left could hold them too.
    doomed += [*root.glob("reports/.*.partial"), *store.glob("files/*/.*.partial"), *store.glob(f"{SET_ASIDE}*")]
    doomed += [mosaic for mosaic in store.glob("runs/**/*") if mosaic.suffix in PICTURE_SUFFIXES]
    doomed += [path for sha256 in checksums for path in store.glob(f"label-studio/pictures/{sha256[:32]}*")]
    doomed += [
        path
        for path in store.glob("gathered/**/*")
        if path.is_file() and path.stat().st_size in sizes and file_sha256(path) in checksums
    ]
    for path in [*doomed, *stored]:
        path.unlink(missing_ok=True)
