"""The `videos` source: frames of local files, or of whatever yt-dlp finds at an address."""

from collections import deque
from functools import partial
from pathlib import Path

from gunset.core.checksums import file_sha256
from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.core.progress import progress
from gunset.crawlers.journal import Journal
from gunset.crawlers.outcome import Failure, Outcome, Row
from gunset.crawlers.provenance import readable_stem
from gunset.crawlers.settings import VideoSettings, without_extras
from gunset.crawlers.video.downloads import Downloader, video_stem
from gunset.crawlers.video.extraction import sample_frames
from gunset.crawlers.video.records import (
    add_failure,
    add_frames,
    extract_ahead,
    find_videos,
    has_frames,
    local_key,
    run_extraction,
)
from gunset.crawlers.video.selection import canonical_url, reason_to_skip, youtube_id

_MAX_NESTING = 3  # A channel, its playlists, their videos.


def gather_videos(settings: VideoSettings, journal: Journal, base: Path, contact: str | None) -> Outcome:
    settings = without_extras(settings)
    outcome, paths = Outcome(), settings.local_paths(base)
    if settings.is_own_footage:
        _gather_local(paths[0], settings, journal, outcome)
        return outcome
    urls = [settings.videos]
    if paths:
        from gunset.crawlers.lists import read_video_list

        urls, outcome.findings = read_video_list(paths[0])
    urls = [canonical_url(url) for url in urls]
    _gather_remote(urls, Downloader(settings, urls, journal, base, contact), settings, journal, outcome)
    return outcome


def _gather_local(root: Path, settings: VideoSettings, journal: Journal, outcome: Outcome) -> None:
    videos = find_videos(root, journal) if root.is_dir() else {root.name: root}
    if not videos:
        raise GunsetError(f"{root} holds no video; name a video, or a folder with files such as .mp4, .mov or .mkv.")
    keys = {name: local_key(name, path) for name, path in videos.items()}
    extractions = {keys[name]: partial(_sample_own, name, videos[name], settings, journal.folder) for name in videos}
    extract_ahead(extractions, journal, settings.limit)
    done = 0
    with progress("Reading videos", min(len(videos), settings.limit or len(videos))) as advance:
        for name, key in keys.items():
            try:
                record = journal.get(key)
                if not has_frames(record, journal):
                    if settings.limit and done >= settings.limit:
                        continue
                    with journal.recording_failure(key):
                        record = journal.put(key, run_extraction(extractions[key]))
                assert record is not None
                add_frames(outcome, record, name)
                done += 1
            except Failure as failure:
                add_failure(outcome, failure, name)
            advance(1)


def _sample_own(name: str, path: Path, settings: VideoSettings, folder: Path) -> Row:
    try:
        # Named by content, so that labels never pass to the frames of a video that took its place.
        stem = readable_stem(name, name, file_sha256(path))
    except OSError as error:
        raise Failure("bad_video", f"it cannot be opened ({error.strerror})") from error
    return sample_frames(path, stem, settings, folder)


def _gather_remote(
    urls: list[str], downloader: Downloader, settings: VideoSettings, journal: Journal, outcome: Outcome
) -> None:
    def sample(url: str, path: Path) -> Row:
        return run_extraction(partial(sample_frames, path, video_stem(url), settings, journal.folder))

    renewed: list[str] = []
    unread: list[str] = []

    def renew(url: str, entries: list[Row]) -> list[Row]:
        """Return a list's known entries, which stay although the site may have dropped them, and then its new ones."""
        try:
            listed = downloader.fetch(url, partial(sample, url)).get("entries", [])
        except Failure as failure:
            add_failure(outcome, failure, url)
            unread.append(failure.message)
            return entries
        renewed.append(url)
        return list({entry["url"]: entry for entry in (*entries, *listed)}.values())

    waiting: deque[tuple[str, Row, int]] = deque((url, {}, 0) for url in urls)
    postponed: dict[str, tuple[str, Row, int]] = {}
    seen, done = set(), 0
    with progress("Fetching videos", settings.limit) as advance:
        while waiting or postponed:
            is_last = not waiting
            url, listed_facts, nesting = (
                waiting.popleft() if waiting else postponed.pop(min(postponed, key=journal.refused_at))
            )
            if url in seen and not is_last:
                continue
            seen.add(url)
            key = f"video {url}"
            if journal.refused_at(url) and not journal.holds(key) and not is_last:
                postponed[url] = url, listed_facts, nesting
                continue
            try:
                record = journal.get(key) or {}
                if journal.is_recrawling and "entries" in record and not outcome.stopped:
                    record = journal.put(key, {"entries": renew(url, record["entries"])})
                _apply_filters(settings, record.get("facts", listed_facts), is_complete="facts" in record)
                if "entries" not in record and not has_frames(record, journal):
                    if outcome.stopped or (settings.limit and done >= settings.limit):
                        continue
                    with journal.recording_failure(key):
                        record = journal.put(key, downloader.fetch(url, partial(sample, url)))
                if "entries" in record:
                    if not record["entries"] or nesting == _MAX_NESTING:
                        outcome.findings.append(Finding("nothing_matched", url, "it lists no video"))
                        continue
                    entries = [
                        (canonical_url(entry["url"]), entry["facts"], nesting + 1) for entry in record["entries"]
                    ]
                    waiting.extendleft(reversed(entries))
                    continue
                _apply_filters(settings, record["facts"], is_complete=True)
                add_frames(outcome, record, youtube_id(url) or url, url=url)
                done += 1
                advance(1)
            except Failure as failure:
                add_failure(outcome, failure, url)
    outcome.unread = unread[0] if unread and not renewed else None


def _apply_filters(settings: VideoSettings, facts: Row, *, is_complete: bool) -> None:
    if reason := reason_to_skip(settings, facts, is_complete=is_complete):
        raise Failure("video_skipped", reason)
