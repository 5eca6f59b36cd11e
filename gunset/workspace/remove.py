"""`gunset remove`: a takedown."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from gunset.baselines.user_cache import UserCache
from gunset.core.cache import Cache, temporary_cache
from gunset.core.checksums import file_sha256
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike
from gunset.core.pictures import PICTURE_SUFFIXES, Header, header_or_reason
from gunset.curation.duplicates import find_duplicates
from gunset.store.backup import SET_ASIDE
from gunset.store.catalogue import Catalogue, Mark
from gunset.store.files import stored_path
from gunset.store.releases import bury, erase_freed_space, holders, load_tombstones
from gunset.workspace.blocklist import fingerprint_or_none
from gunset.workspace.config import ImportSource
from gunset.workspace.exports import exports_holding
from gunset.workspace.opening import STORE_NAME, Project, open_workspace


class Removal(NamedTuple):
    """`pictures` go from the workspace. `elsewhere` names what still holds them, and is not gunset's to erase."""

    pictures: list[str]
    elsewhere: list[str]
    done: bool = False


def remove(
    target: PathLike, *, yes: bool | Callable[[Removal], bool] = False, workspace: PathLike | None = None
) -> Removal:
    """Erase a picture, given by name, path or URL, and its copies from every dataset.

    Without `yes`, only say what would go. `yes` can also be a function, which is shown the plan and decides.
    """
    with open_workspace(workspace, writing=True) as (file, catalogue):
        projects = [Project(name, file, catalogue) for name in file.config.datasets]
        paths = _with_copies(catalogue, _find(projects, catalogue, os.fspath(target)))
        held = holders(catalogue, paths)
        names = {source.key: source.name for project in projects for source in project.sources}
        pictures = [f"{names.get(key, 'a former source')}/{name}" for key, name, _, _ in held["sightings"]]
        if not pictures:
            raise GunsetError(f"Neither {target} nor a copy of it is in this workspace; give its name or its URL.")
        plan = Removal(pictures, _elsewhere(projects, held, list(paths)))
        if not (yes(plan) if callable(yes) else yes):
            return plan

        with catalogue.transaction():
            bury(catalogue, {sha256: fingerprint_or_none(path) for sha256, path in paths.items()})
            stored = [sha256 for sha256 in paths if catalogue.query("SELECT 1 FROM files WHERE sha256 = ?", sha256)]
            for project in projects:  # So that no batch sends it on to review.
                catalogue.set_marks(project.name, dict.fromkeys(stored, Mark("reject")))
        erase_freed_space(catalogue)
        UserCache().forget(paths)
        _erase(file.path.parent, catalogue, stored, _untouched_reports(projects, held))
        return plan._replace(done=True)


def _find(projects: list[Project], catalogue: Catalogue, target: str) -> dict[str, str]:
    """Return the path of each picture that `target` means, by checksum. A video's URL means all its frames."""
    if os.path.isfile(target):  # Unlike Path's, this takes a URL of any length.
        return {file_sha256(target): target}
    keys = {source.name: source.key for project in projects for source in project.sources}
    source, _, rest = (name := target.replace("\\", "/")).partition("/")
    found = catalogue.query(
        "SELECT DISTINCT sha256 FROM sightings WHERE url = ? OR (source_key = ? AND file = ?)",
        target,
        keys.get(source),
        rest,
    )
    if not found:
        sql = "SELECT sha256, min(file) FROM sightings WHERE substr('/' || file, -?) = ? GROUP BY 1"
        if len(found := catalogue.query(sql, len(name) + 1, f"/{name}")) > 1:
            raise GunsetError(f"{target} could be {found[0][1]} or {found[1][1]}; start it with its source's name.")
    return {sha256: stored_path(catalogue.files_folder, sha256) for sha256, *_ in found}


def _with_copies(catalogue: Catalogue, paths: dict[str, str]) -> dict[str, str]:
    """Search the whole store, since a copy may be rejected, in another dataset, or in none any longer."""
    buried = load_tombstones(catalogue)
    rows = {
        sha256: {"path": stored_path(catalogue.files_folder, sha256), "width": width, "height": height}
        for sha256, width, height in catalogue.query("SELECT sha256, width, height FROM files")
        if sha256 not in buried
    }
    for sha256, path in paths.items():
        if sha256 not in rows and isinstance(header := header_or_reason(path), Header):
            rows[sha256] = {"path": path, "width": header.width, "height": header.height}
    if not rows.keys() & paths.keys():
        return paths
    everything = Dataset.from_rows(row | {"file": sha256, "sha256": sha256} for sha256, row in rows.items())
    with temporary_cache() as scratch:
        table = find_duplicates(everything, cache=_Overlay(catalogue, scratch)).table
    related = table["file"][table["siblings"].isin(table["siblings"][table["file"].isin(list(paths))])]
    return paths | {sha256: rows[sha256]["path"] for sha256 in related}


class _Overlay(NamedTuple):
    """A cache that leaves the catalogue alone: the search must not store a view of a file that was only shown to it."""

    catalogue: Catalogue
    scratch: Cache

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]:
        keys = list(keys)
        return self.catalogue.load(method, keys) | self.scratch.load(method, keys)

    def save(self, method: str, values: Mapping[str, bytes]) -> None:
        self.scratch.save(method, values)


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
