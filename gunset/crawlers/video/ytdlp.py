"""The child process that runs yt-dlp on one address."""

import io
import optparse
import os
import re
import shlex
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import yt_dlp

from gunset.core.errors import GunsetError
from gunset.crawlers.addresses import check_addresses, header_text, host_of, user_agent
from gunset.crawlers.outcome import Failure, Row
from gunset.crawlers.provenance import licence_name
from gunset.crawlers.settings import VideoSettings
from gunset.crawlers.video.downloads import Download
from gunset.crawlers.video.selection import is_youtube, reason_to_skip

_CHALLENGE = re.compile(r"not a bot|captcha|anti-bot|HTTP Error 429|rate-limited|try again later", re.IGNORECASE)
_REFUSED = re.compile(r"please sign in|HTTP Error 403", re.IGNORECASE)
_NOT_UPSCALED = r"[format_id!~='-sr(-[0-9]+)?$']"  # YouTube's "super resolution" has detail that a model made up.
_GONE = re.compile(r"private video|video is private|been removed|been terminated|HTTP Error 4(04|10)", re.IGNORECASE)


def fetch(download: Download, send: Callable[[Any], None]) -> None:
    """Send a Failure, or the reply that `Downloader.fetch` describes, with the video's file `name` if it has one."""
    os.chdir(download.base)  # Paths among the user's options are relative to the workspace.
    options = _build_options(download)
    refusals = _guard_connections(download, options.get("proxy"))
    try:
        with yt_dlp.YoutubeDL(options) as client:
            send(_fetch(client, download))
    except Failure as failure:
        send(failure)
    except yt_dlp.utils.YoutubeDLError as error:
        send(refusals[0] if refusals else _classify(str(error)))


def _build_options(download: Download) -> dict[str, Any]:
    # One stream without sound needs no merging, and so no FFmpeg.
    at_rate = f"bv*[fps>{download.rate - 1}][fps<={download.rate}]/" if download.rate else ""
    ours = ["--format", f"{at_rate}bv*/b", "--format-sort", "res:720,vcodec:h264", "--no-playlist", "--fixup", "never"]
    ours += ["--socket-timeout", "30", "--retries", "3", "--abort-on-unavailable-fragments", "--color", "never"]
    if not is_youtube(download.url):  # YouTube serves only the clients that yt-dlp names.
        ours += ["--add-headers", f"User-Agent:{user_agent(download.contact)}"]
    if download.contact:
        ours += ["--add-headers", f"From:{header_text(download.contact)}"]
    try:
        options = yt_dlp.parse_options([*ours, *_arguments(download.settings.yt_dlp)]).ydl_opts
        if cookies := options.get("cookiefile"):  # yt-dlp would write to the user's file.
            options["cookiefile"] = io.StringIO(Path(cookies).expanduser().read_text(encoding="utf-8-sig"))
    except (optparse.OptParseError, ValueError, OSError) as error:
        raise GunsetError(f"The yt_dlp options are wrong: {str(error).strip().splitlines()[-1]}") from error
    return options | {
        "format": f"({options['format']}){_NOT_UPSCALED}",
        "paths": {"home": str(download.folder)},
        "outtmpl": {"default": "video.%(ext)s"},
        "extract_flat": "in_playlist",
        "ignoreerrors": False,
        "quiet": True,
        "noprogress": True,
    }


def _arguments(typed: Sequence[str]) -> list[str]:
    if len(typed) != 1:
        return list(typed)
    words = shlex.shlex(typed[0], posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""  # Windows paths keep their backslashes.
    return list(words)


def _classify(error: str) -> Failure:
    message = re.sub(r"^ERROR: (\[\S+\] (\S+: )?)?| \(caused by .*", "", error.strip().splitlines()[0])
    if _CHALLENGE.search(message):
        return Failure("challenge", message)
    if _GONE.search(message):
        return Failure("video_gone", message, final=True)
    if refusal := _REFUSED.search(message):
        return Failure("forbidden" if "403" in refusal[0] else "sign_in", message)
    # YouTube says this of a deleted video, but also to a client that it has blocked for a while.
    return Failure("video_gone" if "Video unavailable" in message else "download_failed", message)


def _fetch(client: yt_dlp.YoutubeDL, download: Download) -> Row:
    info = client.extract_info(download.url, download=False)
    if not info:
        raise Failure("video_skipped", "the yt_dlp options leave it out")
    if "entries" in info:
        return {"entries": _entries(info, download.url)}
    if info.get("is_live"):
        raise Failure("video_skipped", "it is a live stream, which has no end")
    facts = _facts(info)
    if isinstance(download.settings, VideoSettings) and reason_to_skip(download.settings, facts):
        return {"facts": facts}
    # yt-dlp answers in the same way for a video that it has skipped.
    saved = (client.process_ie_result(info, download=True).get("requested_downloads") or [{}])[0].get("filepath")
    if not saved or not Path(saved).exists():
        raise Failure("video_skipped", "the yt_dlp options leave it out")
    return {"facts": facts, "name": Path(saved).name}


def _entries(playlist: Row, url: str) -> list[Row]:
    entries = []
    for entry in filter(None, playlist["entries"]):
        if "entries" in entry:  # A channel is a list of its tabs.
            entries += _entries(entry, url)
        elif address := next((a for a in (entry.get("webpage_url"), entry.get("url")) if a and a != url), None):
            entries.append({"url": yt_dlp.utils.unsmuggle_url(address)[0], "facts": _facts(entry)})
    return entries


def _facts(info: Row) -> Row:
    facts = {name: info.get(name) for name in ("title", "duration", "categories")}
    return facts | {"licence": licence_name(info.get("license")), "author": info.get("uploader") or info.get("channel")}


def _guard_connections(download: Download, proxy: str | None) -> list[Failure]:
    """Check every address that this process looks up, redirects included; return the list that refusals go to."""
    proxies = {host_of(url if "//" in url else f"//{url}") for url in (proxy, *getproxies().values()) if url}
    look_up, refusals = socket.getaddrinfo, []

    def look_up_checked(host: str, *arguments: Any, **keywords: Any) -> Any:
        found = look_up(host, *arguments, **keywords)
        try:
            addresses = [str(entry[4][0]) for entry in found]
            check_addresses(host, addresses, download.named_hosts | proxies, download.contact)
        except Failure as failure:
            refusals.append(failure)
            raise PermissionError(failure.message) from failure
        return found

    socket.getaddrinfo = look_up_checked  # type: ignore[assignment]
    return refusals
