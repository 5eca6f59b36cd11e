"""Putting right what is damaged in a workspace's store."""

import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from gunset.core.checksums import checksum_or_none
from gunset.core.errors import GunsetError
from gunset.core.files import write_atomically
from gunset.store.backup import backup_matches, read_seal, restore_backup, write_backup
from gunset.store.catalogue import BACKUP
from gunset.store.releases import holders
from gunset.store.tombstones import forget_computed
from gunset.workspace.commands.build import curate_if_due
from gunset.workspace.damage import Damage, find_damage
from gunset.workspace.project import STORE_NAME, Project, open_workspace, turn_to_write
from gunset.workspace.steps.gather import fetch_source
from gunset.workspace.steps.keys import is_current


def repair_store(root: Path) -> tuple[list[Damage], list[Damage]]:
    """Return the damage that was repaired, and that which is left."""
    store = root / STORE_NAME
    with turn_to_write(store):
        found, repaired = find_damage(root), []
        if _of("catalogue", found):
            seal = read_seal(store)
            if not (store / BACKUP).exists() or (seal and not backup_matches(store, seal)):
                return [], found
            restore_backup(store)
            repaired, found = found, find_damage(root)
            if _of("catalogue", found):
                return [], found
        if _of("backup", found):
            write_backup(store)
            repaired += _of("backup", found)
    with open_workspace(root, writing=True) as (file, catalogue):
        projects = [Project(name, file, catalogue) for name in file.config.datasets]
        images = [damage for damage in _of("picture", found) if damage.kind != "not_erased"]
        if projects and images and (restored := _restore_images(projects, images)):
            _curate_again(projects, [damage.sha256 for damage in restored])
            repaired += restored
        for damage in _of("weights", found):
            _drop_run(projects, damage.path.parent)
            repaired.append(damage)
    mended = set(repaired)
    return repaired, [damage for damage in found if damage not in mended]


def _of(part: str, found: list[Damage]) -> list[Damage]:
    return [damage for damage in found if damage.part == part]


def _restore_images(projects: list[Project], damaged: list[Damage]) -> list[Damage]:
    """Take each image from its source again. Only the very same bytes will do, and nothing new is recorded."""
    catalogue, wanted = projects[0].catalogue, {damage.sha256: damage.path for damage in damaged}
    sighted, sound = defaultdict(set), set(wanted)
    for key, file, _, _ in holders(catalogue, wanted)["sightings"]:
        sighted[key].add(file)
    sources = {source.key: (project, source) for project in projects for source in project.sources}
    for key in sorted(sighted.keys() & sources.keys()):
        project, source = sources[key]
        gathered = [project.store / "gathered" / key / file for file in sighted[key]]
        for path in filter(Path.is_file, gathered):
            if checksum_or_none(str(path)) not in sound:
                path.unlink()  # A crawled file is the stored one under another name; without it, it is fetched again.
        _take([str(path) for path in gathered], wanted)
        if wanted:
            with suppress(GunsetError):  # The source is gone, which is said of each image that is left.
                images = fetch_source(project, source).images
                _take(images["path"][images["file"].isin(sighted[key])].tolist(), wanted)
    return [damage for damage in damaged if damage.sha256 not in wanted]


def _curate_again(projects: list[Project], checksums: list[str]) -> None:
    """A build since the damage may have measured and compared the wrong bytes."""
    catalogue = projects[0].catalogue
    holding = {name for name, _ in holders(catalogue, checksums)["datasets"]}
    current = [project for project in projects if project.name in holding and is_current(project, "curate")]
    with catalogue.transaction():
        forget_computed(catalogue, checksums)
        for name in holding:
            catalogue.query("UPDATE steps SET key = '' WHERE dataset = ? AND step IN ('curate', 'report')", name)
    for project in current:
        with suppress(GunsetError):  # Another of its images is still damaged; the next build says so.
            curate_if_due(project)


def _take(candidates: list[str], wanted: dict[str, Path]) -> None:
    for candidate in candidates:
        if target := wanted.pop(checksum_or_none(candidate) or "", None):
            write_atomically(target, Path(candidate).read_bytes())


def _drop_run(projects: list[Project], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for project in projects:
        if any(project.root / run["folder"] == folder for run in project.result("train").get("baselines", [])):
            sql = "DELETE FROM steps WHERE dataset = ? AND step IN ('train', 'evaluate')"
            project.catalogue.query(sql, project.name)
