"""What each step depends on. A step runs again only when its key changes."""

from gunset import __version__
from gunset.core.checksums import digest
from gunset.store.sightings import source_stamp
from gunset.workspace.config import Source
from gunset.workspace.opening import Project

_ONLY_FOR_RELEASES = {"homepage", "publish"}


def gather_key(project: Project) -> str:
    return digest(
        [(source.name, source.key, source_stamp(project.catalogue, source.key)) for source in project.sources]
    )


def curate_key(project: Project) -> str:
    catalogue, config = project.catalogue, project.config
    options = set(Source.model_fields) - _ONLY_FOR_RELEASES
    return digest(
        __version__,
        gather_key(project),
        list(config.classes.items()),
        config.model_dump(mode="json", include={"ignore", "quality"}),
        [source.model_dump(mode="json", include=options) for source in config.sources],
        catalogue.marks(project.name),
        catalogue.query("SELECT count(*) FROM tombstones"),
        catalogue.query("SELECT max(id) FROM labellings WHERE dataset = ?", project.name),
    )


def split_key(project: Project) -> str:
    return digest(project.result("curate").get("digest"), project.config.split.model_dump(mode="json"))


def baselines_key(project: Project) -> str:
    baselines = [baseline.model_dump(mode="json") for baseline in project.config.baselines]
    return digest(project.result("split").get("version"), baselines)


def is_current(project: Project, step: str) -> bool:
    """Say whether a step, and each before it, has run with today's settings, marks and labels."""
    keys = {
        "gather": gather_key,
        "curate": curate_key,
        "split": split_key,
        "train": baselines_key,
        "evaluate": baselines_key,
    }
    steps = list(keys)
    return all(project.is_done(name, keys[name](project)) for name in steps[: steps.index(step) + 1])
