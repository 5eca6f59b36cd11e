"""`gunset frames`."""

from typing import Annotated

import typer

import gunset
from gunset.cli.crawl import Contact, ResumableFolder, print_gathered
from gunset.cli.options import Scheduler, Workers


def frames(
    video: Annotated[str, typer.Argument(help="A video, a folder, a URL, 'ytsearch20:words', or a file of ids.")],
    out: ResumableFolder,
    every_seconds: Annotated[float, typer.Option(help="Time between frames.")] = 2,
    keyframes: Annotated[bool, typer.Option("--keyframes", help="Take only keyframes: a fast survey.")] = False,
    keep_static: Annotated[bool, typer.Option("--keep-static", help="Keep frames that show no change.")] = False,
    paper_rule: Annotated[bool, typer.Option("--paper-rule", help="Choose and name as YouTube-GDD does.")] = False,
    max_frames_per_video: Annotated[int | None, typer.Option(min=1, help="Keep this many, the most varied.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop at this many videos.")] = None,
    contact: Contact = None,
    keep_videos: Annotated[bool, typer.Option("--keep-videos", help="Keep the videos that are downloaded.")] = False,
    keep_games: Annotated[bool, typer.Option("--keep-games", help="Download game footage too.")] = False,
    yt_dlp: Annotated[str | None, typer.Option(metavar="OPTIONS", help="Options for yt-dlp, in quotes.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Extract frames from local or online videos."""
    gathered = gunset.frames(
        video,
        out,
        every_seconds=every_seconds,
        keyframes=keyframes,
        keep_static=keep_static,
        paper_rule=paper_rule,
        max_frames_per_video=max_frames_per_video,
        limit=limit,
        contact=contact,
        keep_videos=keep_videos,
        keep_games=keep_games,
        yt_dlp=yt_dlp or (),
        workers=workers,
        scheduler=scheduler,
    )
    print_gathered(gathered, "frame", out / "frames.csv")
