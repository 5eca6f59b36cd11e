"""A dataset as it stands: its memberships, with the latest version's splits."""

from pathlib import Path

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.files import require_new_folder, require_outside
from gunset.store import members
from gunset.workspace.project import Project
from gunset.workspace.steps.keys import local_paths


def load_curated(project: Project) -> Dataset:
    if not (curated := project.result("curate")):
        raise GunsetError(f"{project.name} has not been built yet; run 'gunset build {project.name}' first.")
    return members.load_members(project.catalogue, project.name, curated["classes"])


def load_current(project: Project, curated: Dataset | None = None) -> Dataset:
    """`curated` is what `load_curated` would give, if the caller already has it."""
    dataset = load_curated(project) if curated is None else curated
    images = dataset.images
    frozen = members.latest_places(project.catalogue, project.name).set_index("file")
    placed = frozen.reindex(images["file"]).reset_index(drop=True)
    same = placed["identity"] == images["identity"]
    return dataset.assign(
        split=placed["split"].where(same & dataset.is_usable), group=placed["group"].where(same, images["group"])
    )


def require_free_place(project: Project, out: Path) -> None:
    """Refuse a folder that has contents, or that the next build would read back in as part of a source."""
    require_new_folder(out)
    for source in project.sources:
        for path in local_paths(project, source):
            require_outside(out, path)
