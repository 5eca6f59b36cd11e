"""Extracting frames of videos into a folder."""

from collections.abc import Sequence

from gunset.core.executor import using_workers
from gunset.core.files import PathLike, user_path
from gunset.crawlers.gather import gather_to_folder
from gunset.crawlers.outcome import Gathered

_COLUMNS = ["file", "time", "video", "width", "height", "url", "licence", "author", "gathered_at", "sha256"]


def frames(
    video: PathLike,
    out: PathLike,
    *,
    every_seconds: float = 2,
    keyframes: bool = False,
    keep_static: bool = False,
    paper_rule: bool = False,
    max_frames_per_video: int | None = None,
    limit: int | None = None,
    contact: str | None = None,
    keep_videos: bool = False,
    keep_games: bool = False,
    yt_dlp: str | Sequence[str] = (),
    recrawl: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Gathered:
    """Save frames of a video, a folder of them, an address, a search or a list of ids, with frames.csv.

    A second call with the same `out` goes on where the first stopped, and with `recrawl` it also looks for
    what a playlist, a channel or a search has gained.
    """
    options = {
        "videos": str(video),
        "every_seconds": every_seconds,
        "keyframes": keyframes,
        "keep_static": keep_static,
        "paper_rule": paper_rule,
        "max_frames_per_video": max_frames_per_video,
        "limit": limit,
        "keep_videos": keep_videos,
        "keep_games": keep_games,
        "yt_dlp": yt_dlp,
    }
    with using_workers(workers, scheduler):
        return gather_to_folder("videos", options, user_path(out), contact, "frames.csv", _COLUMNS, recrawl)
