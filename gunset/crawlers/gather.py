"""Gathering one source of any kind into a folder."""

from collections import Counter
from pathlib import Path

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.crawlers.addresses import require_contact
from gunset.crawlers.journal import Journal, open_journal
from gunset.crawlers.outcome import Outcome
from gunset.crawlers.settings import GatherSettings, VideoSettings, WebSettings, YouTubeGddSettings


class GatherFailed(GunsetError):
    """The source gave nothing, or stopped the crawl. `dataset` holds what there is, and the findings."""

    dataset: Dataset


def gather(settings: GatherSettings, folder: Path, *, base: Path, contact: str | None) -> Dataset:
    """Fetch what `folder` still lacks, and return all that it holds of the source, in order of file name.

    Paths in `settings` are relative to `base`. A finding's `file` is the address or the video that it is about.
    """
    contact = (contact or "").strip() or None
    require_contact(contact, ())
    for path in settings.local_paths(base):
        if not path.exists():
            raise GunsetError(f"{path} does not exist; check the path, or start a web address with https://.")
    with open_journal(folder.absolute(), settings.journal_key()) as journal:
        outcome = _run(settings, journal, base.absolute(), contact)
    images = [row | {"path": str(journal.folder / row["file"])} for row in outcome.images]
    images.sort(key=lambda row: row["file"])
    dataset = Dataset.from_rows(images, outcome.boxes, outcome.classes, sorted(set(outcome.findings)))
    if outcome.stopped or not images:
        error = GatherFailed(outcome.stopped or _explain_nothing(settings, dataset))
        error.dataset = dataset
        raise error
    return dataset


def _run(settings: GatherSettings, journal: Journal, base: Path, contact: str | None) -> Outcome:
    if isinstance(settings, VideoSettings):
        from gunset.crawlers.video.source import gather_videos

        return gather_videos(settings, journal, base, contact)
    if isinstance(settings, YouTubeGddSettings):
        from gunset.crawlers.video.youtube_gdd import rebuild_youtube_gdd

        return rebuild_youtube_gdd(settings, journal, base, contact)
    from gunset.crawlers.web.launch import gather_pictures

    assert isinstance(settings, WebSettings)
    return gather_pictures(settings, journal, base, contact)


def _explain_nothing(settings: GatherSettings, dataset: Dataset) -> str:
    if not dataset.findings:
        return (
            f"{settings.location} gave no pictures. If they are on linked pages, raise depth; "
            "if a script draws them, use the site's sitemap or a list of URLs."
        )
    kind, count = Counter(finding.kind for finding in dataset.findings).most_common(1)[0]
    example = next(finding for finding in dataset.findings if finding.kind == kind)
    subject = "" if example.file in ("", settings.location) else f"{example.file}: "
    others = f" ({count - 1:,} more like it)" if count > 1 else ""
    return f"{settings.location} gave no pictures: {subject}{example.message.rstrip('.')}{others}."
