"""Downloading videos one at a time, each in a child process, and deleting them once they have been used."""

import shutil
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from gunset.core.processes import run_in_child
from gunset.crawlers.addresses import host_of, named_hosts, require_contact
from gunset.crawlers.journal import Journal
from gunset.crawlers.outcome import Failure, Row
from gunset.crawlers.provenance import stem_for_url
from gunset.crawlers.settings import DownloadSettings, without_extras
from gunset.crawlers.video.selection import youtube_id

_REFUSALS_TO_STOP = {"sign_in": 1, "forbidden": 3}


@dataclass
class Download:
    """What the child is told. With `rate`, a version at that frame rate is preferred."""

    url: str
    folder: Path
    settings: DownloadSettings
    base: Path
    contact: str | None
    named_hosts: set[str]
    rate: int | None


class Downloader:
    def __init__(
        self, settings: DownloadSettings, urls: Collection[str], journal: Journal, base: Path, contact: str | None
    ) -> None:
        require_contact(contact, [host_of(url) or "the video site" for url in urls])
        self._settings, self._journal, self._base, self._contact = without_extras(settings), journal, base, contact
        self._named_hosts = named_hosts(urls, settings.private_hosts)
        self._ready_at = 0.0
        self._refusals_in_a_row, self._has_given_up = 0, False

    def fetch(self, url: str, use: Callable[[Path], Row], rate: int | None = None) -> Row:
        """Return the record of an address: a playlist's `entries`, or a video's `facts` and what `use` made of it.

        A video that the filters leave out has `facts` alone.
        """
        stem = video_stem(url)
        folder = self._journal.scratch / "downloads" / stem_for_url(url)
        reply = self._download(url, folder, rate)  # yt-dlp goes on from whatever a killed run left in the folder.
        if "name" not in reply:
            return reply
        video = folder / reply["name"]
        try:
            record = {"facts": reply["facts"]} | use(video)
        except Failure:
            self._put_away(video, stem)
            raise
        self._put_away(video, stem)
        return record

    def _download(self, url: str, folder: Path, rate: int | None) -> Row:
        if self._has_given_up and self._journal.refused_at(url):
            raise Failure("download_failed", "it was refused before, as others still are; run again later")
        time.sleep(max(0, self._ready_at - time.monotonic()))
        download = Download(url, folder, self._settings, self._base, self._contact, self._named_hosts, rate)
        (reply,) = run_in_child("gunset.crawlers.video.ytdlp:fetch", download, self._journal.log)
        self._ready_at = time.monotonic() + self._settings.delay_seconds
        if isinstance(reply, Failure):
            shutil.rmtree(folder, ignore_errors=True)
            raise self._judge_refusal(url, reply) if reply.kind in _REFUSALS_TO_STOP else reply
        self._refusals_in_a_row, self._has_given_up = 0, False
        return reply

    def _judge_refusal(self, url: str, refusal: Failure) -> Failure:
        """Return a challenge if it seems to be the client that is refused, and not videos that were refused before."""
        is_new = not self._journal.refused_at(url)
        self._journal.note_refusal(url)
        self._refusals_in_a_row += 1
        self._has_given_up = self._refusals_in_a_row >= _REFUSALS_TO_STOP[refusal.kind]
        return Failure("challenge" if self._has_given_up and is_new else "download_failed", refusal.message)

    def _put_away(self, video: Path, stem: str) -> None:
        if self._settings.keep_videos:
            kept = self._journal.folder / "videos"
            kept.mkdir(exist_ok=True)
            video.replace(kept / f"{stem}{video.suffix}")
        shutil.rmtree(video.parent)


def video_stem(url: str) -> str:
    return youtube_id(url) or stem_for_url(url)
