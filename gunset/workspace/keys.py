"""What each step depends on. A step runs again only when its key changes."""

from contextlib import suppress
from typing import Any

from gunset import __version__
from gunset.baselines.protocols.definition import ProtocolSettings, find_protocol
from gunset.baselines.settings import BaselineSettings
from gunset.core.checksums import digest, file_sha256
from gunset.core.errors import GunsetError
from gunset.core.files import file_stamp
from gunset.workspace.config import Source
from gunset.workspace.opening import NamedSource, Project

_ONLY_FOR_RELEASES = {"homepage", "publish"}


def source_stamp(project: Project, source: NamedSource) -> str | None:
    """Return the stamp that a source had when it was last gathered."""
    rows = project.catalogue.query("SELECT stamp FROM sources WHERE key = ?", source.key)
    return rows[0][0] if rows else None


def gather_key(project: Project) -> str:
    return digest([(source.name, source.key, source_stamp(project, source)) for source in project.sources])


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
    baselines = [(entry.model_dump(mode="json"), _files_of(project, entry)) for entry in project.config.baselines]
    return digest(project.result("split").get("version"), baselines)


def _files_of(project: Project, entry: BaselineSettings | ProtocolSettings) -> Any:
    """Return what changes with the files that a baseline names. One that is missing is the train step's to report."""
    models = [entry.model] if isinstance(entry, BaselineSettings) else entry.model
    stamps: list[Any] = [file_stamp(path) for model in models if (path := project.root / model).is_file()]
    if isinstance(entry, ProtocolSettings):
        with suppress(GunsetError):
            stamps.append(file_sha256(find_protocol(entry.protocol, project.root)))
            if entry.test_on:
                from gunset.formats.opening import file_stamps  # It brings in pandas, which `status` does without.

                stamps += file_stamps(project.root / entry.test_on, is_dataset=True)
    return stamps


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
