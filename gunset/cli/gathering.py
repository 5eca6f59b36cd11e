"""The commands that gather images."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import gunset
from gunset.cli.options import Recrawl, Scheduler, Workers

if TYPE_CHECKING:
    from gunset.crawlers.outcome import Gathered

ResumableFolder = Annotated[Path, typer.Argument(help="A new or empty folder, or an unfinished run's, to resume it.")]
Contact = Annotated[str | None, typer.Option(help="Your email address or URL, which is sent to the sites.")]
_FINDINGS_SHOWN = 10


def crawl(
    url: Annotated[str, typer.Argument(help="A page, a sitemap, a wiki's api.php, or a file of URLs.")],
    out: ResumableFolder,
    contact: Contact = None,
    depth: Annotated[
        int | None,
        typer.Option(min=0, help="How many levels of links or subcategories to follow.", show_default="1; on a wiki 0"),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop at this many images.")] = None,
    delay_seconds: Annotated[float, typer.Option(min=0, help="Minimum time between requests to one host.")] = 1,
    timeout_seconds: Annotated[float, typer.Option(help="Give up on a request after this long.")] = 30,
    only_licences: Annotated[str, typer.Option(metavar="A,B", help="Fetch only these licences: 'CC0,CC BY'.")] = "",
    private_hosts: Annotated[
        str, typer.Option(metavar="A,B", help="Allow this host although its address is private.")
    ] = "",
    follow: Annotated[str | None, typer.Option(metavar="REGEX", help="Follow only links that match.")] = None,
    max_pages: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many pages.", show_default="1000")
    ] = None,
    category: Annotated[list[str] | None, typer.Option(help="A category of the wiki. Can be repeated.")] = None,
    page: Annotated[list[str] | None, typer.Option(help="An article of the wiki. Can be repeated.")] = None,
    search: Annotated[list[str] | None, typer.Option(help="A search of the wiki's files. Can be repeated.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="The IMFDB article of a gun model. Can be repeated.")] = None,
    width: Annotated[str | None, typer.Option(help="Width of the wiki's images in pixels, or 'original'.")] = None,
    keep_games: Annotated[
        bool, typer.Option("--keep-games", help="Take a wiki's articles on video games and animation too.")
    ] = False,
    recrawl: Recrawl = False,
) -> None:
    """Gather images from a gallery, sitemap, wiki or list of URLs."""
    gathered = gunset.crawl(
        url,
        out,
        contact=contact,
        depth=depth,
        limit=limit,
        delay_seconds=delay_seconds,
        timeout_seconds=timeout_seconds,
        only_licences=_split(only_licences),
        private_hosts=_split(private_hosts),
        follow=follow,
        max_pages=max_pages,
        category=category or (),
        page=page or (),
        search=search or (),
        model=model or (),
        width=width,
        keep_games=keep_games,
        recrawl=recrawl,
    )
    print_gathered(gathered, "image", out / "sources.csv")


def print_gathered(gathered: "Gathered", noun: str, table: Path) -> None:
    for finding in gathered.findings[:_FINDINGS_SHOWN]:
        line = f"{finding.file}: {finding.message}"
        typer.echo("".join(filter(str.isprintable, line)), err=True)  # Sites choose this text.
    if (hidden := len(gathered.findings) - _FINDINGS_SHOWN) > 0:
        typer.echo(f"{hidden:,} more findings are in {table.with_name('findings.csv')}.", err=True)
    typer.echo(
        f"{len(gathered):,} {noun}{'' if len(gathered) == 1 else 's'} in {table.parent}, listed in {table.name}."
    )


def _split(words: str) -> list[str]:
    return [word.strip() for word in words.split(",") if word.strip()]


def frames(
    video: Annotated[
        str, typer.Argument(help="A video, a folder, a URL, 'ytsearch20:words', or a file of YouTube ids.")
    ],
    out: ResumableFolder,
    every_seconds: Annotated[float, typer.Option(help="Time between frames.")] = 2,
    keyframes: Annotated[bool, typer.Option("--keyframes", help="Take only keyframes: a fast survey.")] = False,
    keep_static: Annotated[bool, typer.Option("--keep-static", help="Keep frames that show no change.")] = False,
    paper_rule: Annotated[
        bool, typer.Option("--paper-rule", help="Sample and name frames as the YouTube-GDD paper does.")
    ] = False,
    max_frames_per_video: Annotated[int | None, typer.Option(min=1, help="Keep this many, the most varied.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop at this many videos.")] = None,
    contact: Contact = None,
    keep_videos: Annotated[bool, typer.Option("--keep-videos", help="Keep the videos that are downloaded.")] = False,
    keep_games: Annotated[bool, typer.Option("--keep-games", help="Download video-game footage too.")] = False,
    yt_dlp: Annotated[str | None, typer.Option(metavar="OPTIONS", help="Options for yt-dlp, in quotes.")] = None,
    recrawl: Recrawl = False,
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
        recrawl=recrawl,
        workers=workers,
        scheduler=scheduler,
    )
    print_gathered(gathered, "frame", out / "frames.csv")
