"""A dataset as it stands: its memberships, with the latest version's splits."""

from pathlib import Path

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.files import require_new_folder, require_outside
from gunset.store import members
from gunset.workspace.gather import local_paths
from gunset.workspace.opening import Project


def load_standing(project: Project) -> Dataset:
    catalogue, name = project.catalogue, project.name
    if not (curated := project.result("curate")):
        raise GunsetError(f"{name} has not been built yet; run 'gunset build {name}' first.")
    dataset = members.load_members(catalogue, name, curated["classes"])
    version = members.latest_version(catalogue, name)
    if version is None:
        return dataset.assign(split=None)
    frozen = members.load_version(catalogue, name, version.version).images[["file", "sha256", "split", "group"]]
    placed = pd.merge(dataset.images[["file", "sha256"]], frozen, how="left")
    return dataset.assign(
        split=placed["split"].where(dataset.is_usable), group=placed["group"].fillna(dataset.images["group"])
    )


def require_free_place(project: Project, out: Path) -> None:
    """Refuse a folder that has contents, or that the next build would read back in as part of a source."""
    require_new_folder(out)
    for source in project.sources:
        for path in local_paths(project, source):
            require_outside(out, path)
