"""The gather step: bringing each source's pictures into the store."""

import os
from pathlib import Path

from gunset.core.checksums import digest
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.formats.opening import file_stamps
from gunset.formats.reading import read
from gunset.store.catalogue import Step
from gunset.store.releases import load_tombstones
from gunset.store.sightings import recall_checksums, record_source
from gunset.workspace.config import ImportSource, Source
from gunset.workspace.keys import gather_key, source_stamp
from gunset.workspace.opening import NamedSource, Project


def gather(project: Project, recrawl: bool) -> None:
    # Every path is checked before the first crawl starts.
    stamps = [_stamp(project, source) for source in project.sources]
    for source, stamp in zip(project.sources, stamps, strict=True):
        is_import = isinstance(source.settings, ImportSource)
        done = (source_stamp(project, source) or "").partition("+")[0] == stamp
        if not done or (recrawl and not is_import):
            dataset = fetch_source(project, source)
            yielded = digest(dataset.images["file"].tolist())
            record_source(project.catalogue, source.key, f"{stamp}+{yielded}", dataset, may_link=not is_import)
    if not project.is_done("gather", key := gather_key(project)):
        sql = "SELECT count(*) FROM sightings WHERE source_key = ? AND present"
        counts = {source.name: project.catalogue.query(sql, source.key)[0][0] for source in project.sources}
        project.catalogue.record_step(project.name, "gather", Step(key, {"sources": counts}))


def fetch_source(project: Project, source: NamedSource) -> Dataset:
    """Return what the source holds now, less what has been taken down. Nothing is recorded."""
    try:
        dataset = _fetch(project, source)
    except GunsetError as error:
        raise project.error(str(error), "sources", source.position) from error
    if buried := load_tombstones(project.catalogue):
        from gunset.workspace.blocklist import without_blocked

        dataset = recall_checksums(project.catalogue, source.key, dataset)
        return without_blocked(project.catalogue, dataset, buried, erase=not isinstance(source.settings, ImportSource))
    return dataset


def local_paths(project: Project, source: NamedSource) -> list[Path]:
    settings = source.settings
    return [project.root / settings.path] if isinstance(settings, ImportSource) else settings.local_paths(project.root)


def _stamp(project: Project, source: NamedSource) -> str:
    """Return a key that changes with the source's settings and with the user's files that it reads."""
    stamps = []
    for path in local_paths(project, source):
        if not path.exists():
            message = (
                f"{os.path.normpath(path)} does not exist; correct the path, which starts from this file's folder."
            )
            raise project.error(message, "sources", source.position)
        stamps.append(digest(list(file_stamps(path, isinstance(source.settings, ImportSource)))))
    return digest(stamps, source.settings.model_dump(mode="json", exclude=set(Source.model_fields)))


def _fetch(project: Project, source: NamedSource) -> Dataset:
    settings = source.settings
    if not isinstance(settings, ImportSource):
        from gunset.crawlers.gather import gather as crawl

        folder = project.store / "gathered" / source.key
        return crawl(settings, folder, base=project.root, contact=project.file.config.contact).dataset
    dataset = read(project.root / settings.path, classes=settings.names)
    if dataset.images["path"].isna().any():
        raise GunsetError(f"{settings.path} has labels but no pictures; put the pictures beside them.")
    return dataset
