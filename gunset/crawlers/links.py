"""Fetching again the images and frames that a release links to."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from gunset.core.checksums import digest
from gunset.core.progress import progress
from gunset.crawlers.addresses import host_of, require_contact
from gunset.crawlers.journal import Journal, open_journal
from gunset.crawlers.outcome import Failure, Outcome, Row
from gunset.crawlers.provenance import SourceImage
from gunset.crawlers.settings import DownloadSettings, UrlListSettings, VideoSettings
from gunset.crawlers.video.decoding import Video
from gunset.crawlers.video.downloads import Downloader, video_stem
from gunset.crawlers.video.extraction import save_frames
from gunset.crawlers.video.records import add_failure, add_frames, has_frames
from gunset.crawlers.video.rules import by_moments
from gunset.crawlers.web.launch import Crawl, run_crawl


def fetch_links(
    images: Collection[str],
    frames: Mapping[str, Collection[float]],
    folder: Path,
    settings: DownloadSettings,
    contact: str | None,
) -> Outcome:
    """Fetch images by address, and frames by their video's address and their times. A second call resumes.

    A stranger wrote the addresses, so no host may be private but those in `settings.private_hosts`.
    """
    require_contact(contact, map(host_of, [*images, *frames]))
    outcome, manners = Outcome(), settings.model_dump(include={"delay_seconds", "private_hosts"})
    with open_journal(folder.absolute(), {}) as journal:
        if images:
            listed = UrlListSettings(urls=Path("links"), **manners)
            named = {host.lower() for host in settings.private_hosts}
            outcome = run_crawl(Crawl(listed, journal.folder, contact, named, list(map(SourceImage, images))), journal)
        downloader = Downloader(
            VideoSettings(videos="links", keep_games=True, **manners), [], journal, Path.cwd(), contact
        )
        with progress("Fetching videos", len(frames)) as advance:
            for url, times in frames.items():
                key = f"video {url} {digest(sorted(times))}"
                try:
                    if not has_frames(record := journal.get(key) or {}, journal):
                        if outcome.stopped:
                            continue
                        with journal.recording_failure(key):
                            record = journal.put(key, downloader.fetch(url, partial(_extract, url, times, journal)))
                    if "frames" not in record:
                        raise Failure("download_failed", "the address no longer leads to one video")
                    add_frames(outcome, record, url, url=url)
                except Failure as failure:
                    add_failure(outcome, failure, url)
                advance(1)
    return outcome


def _extract(url: str, times: Collection[float], journal: Journal, path: Path) -> Row:
    return save_frames(
        Video(path), by_moments(times), lambda stamp: f"{video_stem(url)}_{stamp.number}.jpg", journal.folder
    )
