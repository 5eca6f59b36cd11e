"""What each step depends on. A step runs again only when its key changes."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from gunset import __version__
from gunset.baselines.settings import BaselineSettings
from gunset.core.checksums import digest, file_sha256
from gunset.core.errors import GunsetError
from gunset.core.files import file_stamp
from gunset.experiments.protocols.definition import ProtocolSettings, find_protocol
from gunset.formats.opening import file_stamps
from gunset.workspace.config import ImportSource, Source
from gunset.workspace.project import NamedSource, Project

# The record of the last curation, whole or of a part, under the key that a whole one would have had.
AMENDED = "amended"
_ONLY_FOR_RELEASES = {"homepage", "publish"}


def source_stamp(project: Project, source: NamedSource) -> str | None:
    """Return the stamp that a source had when it was last gathered."""
    rows = project.catalogue.query("SELECT stamp FROM sources WHERE key = ?", source.key)
    return rows[0][0] if rows else None


def local_paths(project: Project, source: NamedSource) -> list[Path]:
    settings = source.settings
    return [project.root / settings.path] if isinstance(settings, ImportSource) else settings.local_paths(project.root)


def origin_of(project: Project, source: NamedSource, file: str) -> Path | None:
    """Return the user's own file that a source's image, or its video, is."""
    if not isinstance(source.settings, ImportSource) and not source.settings.is_own_footage:
        return None
    root = local_paths(project, source)[0].resolve()
    return root / file if root.is_dir() else None if isinstance(source.settings, ImportSource) else root


def file_stamps_of(project: Project, source: NamedSource) -> list[dict[str, str]]:
    """Return, for each of its paths, the stamp of each file. They are taken once for a command."""
    if source.key not in project.stamps:
        is_import = isinstance(source.settings, ImportSource)
        project.stamps[source.key] = [dict(file_stamps(path, is_import)) for path in local_paths(project, source)]
    return project.stamps[source.key]


def stamp_on_disk(project: Project, source: NamedSource) -> str:
    """Return a key that changes with the source's settings and with the user's files that it reads."""
    stamps = [digest(list(each.items())) for each in file_stamps_of(project, source)]
    return digest(stamps, source.settings.model_dump(mode="json", exclude=set(Source.model_fields)))


def was_gathered_at(project: Project, source: NamedSource, stamp: str) -> bool:
    return (source_stamp(project, source) or "").partition("+")[0] == stamp


def has_changed(project: Project, source: NamedSource) -> bool:
    """Say whether a build would gather the source again. One that is not on disk now, such as a drive's, has not."""
    if not all(path.exists() for path in local_paths(project, source)):
        return False
    try:
        return not was_gathered_at(project, source, stamp_on_disk(project, source))
    except (GunsetError, OSError):  # The build says what is wrong with it.
        return True


def changed_sources(project: Project) -> list[str]:
    gathered = (source for source in project.sources if source_stamp(project, source) is not None)
    return [source.name for source in gathered if has_changed(project, source)]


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
        config.renamed_from,
        catalogue.query("SELECT max(id) FROM decisions WHERE dataset = ?", project.name),
        catalogue.query("SELECT (SELECT count(*) FROM tombstones), count(held_since) FROM lookalikes"),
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
                stamps += file_stamps(project.root / entry.test_on, is_dataset=True)
    return stamps


def has_current_members(project: Project) -> bool:
    """Say whether the members have today's settings, marks and labels, even if their groups are yet to follow."""
    return project.is_done("gather", gather_key(project)) and project.is_done(AMENDED, curate_key(project))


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
