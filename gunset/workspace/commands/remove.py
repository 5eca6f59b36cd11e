"""`gunset remove`: a takedown."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gunset.core.cache import UserCache
from gunset.core.checksums import file_sha256
from gunset.core.content import file_checksums
from gunset.core.errors import GunsetError, as_typed
from gunset.core.executor import map_items
from gunset.core.files import PathLike
from gunset.core.images import IMAGE_SUFFIXES
from gunset.curation.duplicates.traces import take_trace
from gunset.store.backup import SET_ASIDE
from gunset.store.catalogue import Catalogue
from gunset.store.files import stored_path
from gunset.store.identities import fill_contents, load_frames
from gunset.store.releases import holders
from gunset.store.tombstones import Tombstone, erase_freed_space, hold, leave_tombstones
from gunset.workspace.annotating import servers
from gunset.workspace.annotating.examples import load_examples
from gunset.workspace.annotating.settling import settle_batches
from gunset.workspace.commands.build import bring_up_to_date
from gunset.workspace.config import ImportSource
from gunset.workspace.exports import exports_holding
from gunset.workspace.project import STORE_NAME, Project, open_workspace
from gunset.workspace.takedowns.target import find_target, with_copies


class Removal(NamedTuple):
    """`pictures` go from the workspace. `elsewhere` names what still holds them, and is not gunset's to erase.

    The images that only resemble them are `held` out of every dataset, until the user keeps or removes them.
    """

    pictures: list[str]
    elsewhere: list[str]
    done: bool = False
    held: Sequence[str] = ()


def remove(
    target: PathLike, *, yes: bool | Callable[[Removal], bool] = False, workspace: PathLike | None = None
) -> Removal:
    """Erase an image or a video's frames, given by name, path or URL, and their copies from every dataset.

    Without `yes`, only say what would go. `yes` can also be a function, which is shown the plan and decides.
    """
    with open_workspace(workspace, writing=True) as (file, catalogue):
        projects = [Project(name, file, catalogue) for name in file.config.datasets]
        fill_contents(catalogue)
        meant = find_target(projects, catalogue, os.fspath(target))
        paths, lookalikes = with_copies(catalogue, meant.paths)
        held, names = holders(catalogue, paths), {source.key: source.name for p in projects for source in p.sources}

        def named(source_images: list[tuple]) -> list[str]:
            return list(dict.fromkeys(f"{names.get(key, 'a former source')}/{name}" for key, name, *_ in source_images))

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
        still_there = _erase_tasks(projects, held["batches"], list(paths))
        for project in projects:
            with suppress(GunsetError):  # Its next build says what is wrong.
                bring_up_to_date(project)
        return plan._replace(elsewhere=plan.elsewhere + still_there, done=True)


def _erase_tasks(projects: list[Project], holding: list[tuple], checksums: list[str]) -> list[str]:
    """Delete the images' tasks in Label Studio, and say what is left to do on each server that cannot be reached."""
    erased, left = set[tuple[str, str]](), list[str]()
    if holding or any(project.config.examples for project in projects):
        with suppress(GunsetError), servers.open_server(projects[0].root) as client:
            erased = servers.erase_from_batches(projects, client)
            left = servers.describe_orphans(client)
    for project in projects:
        if any(name == project.name for name, _, _ in holding):
            with suppress(GunsetError):
                settle_batches(project)
        with suppress(GunsetError):
            withdrawn = (each.path for each in load_examples(project) if each.is_withdrawn)
            left += [f"your own file {path}, which annotators no longer get as an example" for path in withdrawn]
    # Our own server has lost the image already, and deletes its tasks when it starts.
    return left + [
        f"the Label Studio batch '{batch}' of {name}: set LABEL_STUDIO_URL to {server}, with its LABEL_STUDIO_API_KEY, "
        f"and run 'gunset annotate pull {as_typed(name)}'. Or delete there the tasks and uploads whose "
        f"image_id or name starts with {' or '.join(sha256[:12] for sha256 in checksums[:10])}"
        for name, batch, server in holding
        if (name, batch) not in erased and server != servers.OUR_SERVER
    ]


def _tombstone(path: str) -> Tombstone:
    checksums = file_checksums(path)
    return Tombstone(checksums[1] if checksums else None, take_trace(path))


def _elsewhere(projects: list[Project], held: dict[str, list[tuple]], checksums: list[str]) -> list[str]:
    root, sources = projects[0].root, {source.key: source for project in projects for source in project.sources}
    places = [f"release {number} of {name}, written to {folder}" for name, number, folder in held["releases"]]
    places += [f"the export in {folder}" for folder in exports_holding(root / STORE_NAME, checksums)]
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
    """Return the reports that cannot show the images. Any dataset may once have had a former source."""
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
    doomed += [mosaic for mosaic in store.glob("runs/**/*") if mosaic.suffix in IMAGE_SUFFIXES]
    for pattern in ("pictures/{}*", "media/upload/*/*-{}.*"):
        doomed += [path for sha256 in checksums for path in store.glob(f"label-studio/{pattern.format(sha256[:32])}")]
    doomed += [
        path
        for path in store.glob("gathered/**/*")
        if path.is_file() and path.stat().st_size in sizes and file_sha256(path) in checksums
    ]
    for path in [*doomed, *stored]:
        path.unlink(missing_ok=True)
