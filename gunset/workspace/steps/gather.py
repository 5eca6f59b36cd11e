"""The gather step: bringing each source's images into the store."""

import json
import os
from contextlib import suppress

from gunset import __version__
from gunset.core.checksums import digest
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.images import Header
from gunset.formats.reading import read_knowing
from gunset.store.catalogue import Step
from gunset.store.source_images import recall_checksums, record_source
from gunset.workspace.config import ImportSource
from gunset.workspace.project import NamedSource, Project
from gunset.workspace.steps.keys import file_stamps_of, gather_key, local_paths, stamp_on_disk, was_gathered_at

_HEADERS = f"headers/{__version__}"


def gather(project: Project, recrawl: bool) -> None:
    # Every path is checked before the first crawl starts.
    for source in project.sources:
        for path in local_paths(project, source):
            if not path.exists():
                message = (
                    f"{os.path.normpath(path)} does not exist; correct the path, which starts from this file's folder."
                )
                raise project.error(message, "sources", source.position)
    for source in project.sources:
        is_import, stamp = isinstance(source.settings, ImportSource), stamp_on_disk(project, source)
        if not was_gathered_at(project, source, stamp) or (recrawl and not is_import):
            if recrawl and not is_import:  # So that a plain build finishes a recrawl that is cut short.
                project.catalogue.query("UPDATE sources SET stamp = '' WHERE key = ?", source.key)
            dataset = fetch_source(project, source, recrawl)
            yielded = digest(dataset.images["file"].tolist())
            record_source(project.catalogue, source.key, f"{stamp}+{yielded}", dataset, may_link=not is_import)
    note_privacy(project)
    sql = "SELECT count(*) FROM sightings WHERE source_key = ? AND present"
    counts = {source.name: project.catalogue.query(sql, source.key)[0][0] for source in project.sources}
    if (step := Step(gather_key(project), {"sources": counts})) != project.catalogue.step(project.name, "gather"):
        project.catalogue.record_step(project.name, "gather", step)


def note_privacy(project: Project) -> None:
    """Record which sources are private, which must outlast their place in datasets.yaml."""
    private: dict[str, bool] = {}
    for name in project.file.config.datasets:
        with suppress(GunsetError):  # Another dataset's mistake is for its own build to report.
            for source in Project(name, project.file, project.catalogue).sources:
                private[source.key] = private.get(source.key, False) or not source.settings.publish
    for key, value in private.items():
        project.catalogue.query("UPDATE sources SET private = ?1 WHERE key = ?2 AND private != ?1", value, key)


def fetch_source(project: Project, source: NamedSource, recrawl: bool = False) -> Dataset:
    """Return what the source holds now, less what has been taken down. Nothing is recorded."""
    try:
        dataset = _fetch(project, source, recrawl)
    except GunsetError as error:
        raise project.error(str(error), "sources", source.position) from error
    if project.catalogue.query("SELECT 1 FROM tombstones LIMIT 1"):
        from gunset.workspace.takedowns.blocklist import without_removed

        return without_removed(project, source, recall_checksums(project.catalogue, source.key, dataset))
    return dataset


def _fetch(project: Project, source: NamedSource, recrawl: bool) -> Dataset:
    settings = source.settings
    if not isinstance(settings, ImportSource):
        from gunset.crawlers.gather import gather as crawl

        folder = project.store / "gathered" / source.key
        # A tombstone of format 1 has no content, and is completed only by fetching its image once more.
        removed = {
            sha256 for (sha256,) in project.catalogue.query("SELECT sha256 FROM tombstones WHERE content NOTNULL")
        }
        contact = project.file.config.contact
        return crawl(settings, folder, base=project.root, contact=contact, recrawl=recrawl, removed=removed).dataset
    dataset = _read_changes(project, source)
    if dataset.images["path"].isna().any():
        raise GunsetError(f"{settings.path} has labels but no images; put the images beside them.")
    return dataset


def _read_changes(project: Project, source: NamedSource) -> Dataset:
    """Open only the images that have changed. Labels are all read, since an edit can keep a file's size and time."""
    path, catalogue = project.root / source.settings.path, project.catalogue
    stamps = file_stamps_of(project, source)[0]
    known = json.loads(catalogue.load(_HEADERS, [source.key]).get(source.key, "{}"))
    headers = {file: Header(*header) for file, (stamp, *header) in known.items() if stamps.get(file) == stamp}
    dataset = read_knowing(path, source.settings.names, None, headers)
    known = {file: (stamps[file], *header) for file, header in headers.items() if file in stamps}
    catalogue.save(_HEADERS, {source.key: json.dumps(known).encode()})
    return dataset
